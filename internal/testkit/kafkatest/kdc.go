package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Realm is the Kerberos realm of every [KDC].
const Realm = "SARAMAPIPE.TEST"

// ErrNotInstalled means that the machine lacks a program that a [KDC] needs.
var ErrNotInstalled = errors.New("not installed")

// kerberosConfig serves the KDC and its clients alike. It takes the realm, the
// KDC's address and its directory, and keeps everything out of DNS.
const kerberosConfig = `[libdefaults]
  default_realm = %[1]s
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  rdns = false
  udp_preference_limit = 1
[realms]
  %[1]s = {
    kdc = %[2]s
    kdc_listen = %[2]s
    kdc_tcp_listen = %[2]s
    database_name = %[3]s/principals
    key_stash_file = %[3]s/stash
  }
`

// KDC is an MIT Kerberos server on loopback, with all of its files in a
// temporary directory.
type KDC struct {
	dir    string
	server *process
}

// StartKDC starts a KDC that has no principals yet.
func StartKDC(ctx context.Context) (*KDC, error) {
	for _, tool := range []string{"kdb5_util", "krb5kdc", "kadmin.local", "kinit"} {
		if _, err := findKerberosTool(tool); err != nil {
			return nil, err
		}
	}
	dir, err := os.MkdirTemp("", "saramapipe-kdc-")
	if err != nil {
		return nil, err
	}
	k := &KDC{dir: dir}
	if err := k.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start a KDC: %w", err), k.Close())
	}
	return k, nil
}

// ConfigFile returns the krb5.conf that leads to this KDC.
func (k *KDC) ConfigFile() string { return filepath.Join(k.dir, "krb5.conf") }

// AddPrincipal creates a principal, and returns a keytab for it.
func (k *KDC) AddPrincipal(ctx context.Context, name, password string) (keytab string, err error) {
	keytab = k.fileFor(name, ".keytab")
	if err := k.run(ctx, "kadmin.local", "-p", "admin", "addprinc", "-pw", password, name); err != nil {
		return "", err
	}
	return keytab, k.run(ctx, "kadmin.local", "-p", "admin", "ktadd", "-norandkey", "-k", keytab, name)
}

// LogIn returns a credential cache with a ticket for the principal.
func (k *KDC) LogIn(ctx context.Context, name string) (cache string, err error) {
	cache = k.fileFor(name, ".ccache")
	return cache, k.run(ctx, "kinit", "-k", "-t", k.fileFor(name, ".keytab"), "-c", "FILE:"+cache, name)
}

// Close stops the KDC and removes its files.
func (k *KDC) Close() error {
	var err error
	if k.server != nil {
		err = k.server.kill()
	}
	return errors.Join(err, os.RemoveAll(k.dir))
}

func (k *KDC) start(ctx context.Context) error {
	addr, err := freeAddr()
	if err != nil {
		return err
	}
	logFile := filepath.Join(k.dir, "kdc.log")
	config := fmt.Sprintf(kerberosConfig, Realm, addr, k.dir) + "[logging]\n  default = FILE:" + logFile + "\n"
	if err := os.WriteFile(k.ConfigFile(), []byte(config), 0o600); err != nil {
		return err
	}
	if err := k.run(ctx, "kdb5_util", "create", "-s", "-P", newClusterID()); err != nil {
		return err
	}
	cmd, err := k.command("krb5kdc", "-n")
	if err != nil {
		return err
	}
	server, err := startProcess(cmd)
	if err != nil {
		return err
	}
	k.server = server
	if err := server.awaitListening(ctx, addr); err != nil {
		log, _ := os.ReadFile(logFile) // It may have died before it had one.
		return fmt.Errorf("%w; its log ends:\n%s", err, tail(string(log)))
	}
	return nil
}

func (k *KDC) fileFor(principal, extension string) string {
	return filepath.Join(k.dir, strings.ReplaceAll(principal, "/", "_")+extension)
}

func (k *KDC) run(ctx context.Context, tool string, args ...string) error {
	cmd, err := k.command(tool, args...)
	if err == nil {
		_, err = runToEnd(ctx, tool, cmd)
	}
	return err
}

func (k *KDC) command(tool string, args ...string) (*exec.Cmd, error) {
	path, err := findKerberosTool(tool)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, args...)
	cmd.Env = append(os.Environ(), "KRB5_CONFIG="+k.ConfigFile(), "KRB5_KDC_PROFILE="+k.ConfigFile())
	return cmd, nil
}

func findKerberosTool(tool string) (string, error) {
	for _, name := range []string{tool, filepath.Join("/usr/sbin", tool)} { // Only root has sbin on its PATH.
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is %w: install MIT Kerberos (apt install krb5-kdc krb5-admin-server)", tool, ErrNotInstalled)
}
