package install

import (
	"debug/buildinfo"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

const module = "github.com/saramapipe/saramapipe"

var enabled = flag.Bool("install", false, "run the installation test")

// shell runs commands in a directory, with additions to the environment.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T, env ...string) shell {
	t.Helper()
	return shell{t, t.TempDir(), append([]string{"GOWORK=off", "GONOSUMDB=" + module, "GOFLAGS=-modcacherw -buildvcs=false"}, env...)}
}

func (s shell) run(name string, args ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), name, args...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = s.dir, &stderr
	cmd.Env = append(cmd.Environ(), s.env...)
	out, err := cmd.Output()
	require.NoError(s.t, err, "%s %v: %s", name, args, &stderr)
	return strings.TrimSpace(string(out))
}

func (s shell) startModule() {
	require.NoError(s.t, os.CopyFS(s.dir, os.DirFS("testdata")))
	s.run("go", "mod", "init", "example.com/user")
}

func TestInstallation(t *testing.T) {
	if !*enabled {
		t.Skip("needs -install")
	}
	checkout, err := filepath.Abs("../..")
	require.NoError(t, err)
	repository := snapshot(t, checkout)
	// Without "direct", nothing looks for the module at its public address.
	proxies := strings.TrimSuffix(repository.run("go", "env", "GOPROXY"), ",direct")

	t.Run("from git", func(t *testing.T) {
		version := newVersion(t)
		repository.t = t
		repository.run("git", "tag", version)
		user := newShell(t, "GOPROXY="+proxies, "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://"+repository.dir+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
		user.startModule()
		user.run("go", "get", module+"@"+version)
		buildAndProduce(user)
	})

	t.Run("from a module zip", func(t *testing.T) {
		version := newVersion(t)
		repository.t = t
		user := newShell(t, "GOPROXY=file://"+publish(repository, version)+","+proxies, "GOPRIVATE=", "GONOPROXY=", "GOBIN="+t.TempDir())
		user.startModule()
		user.run("go", "get", module+"@"+version)
		buildAndProduce(user)

		user.run("go", "install", "-ldflags=-s -w", module+"/cmd/saramapipe@"+version)
		command := filepath.Join(user.run("go", "env", "GOBIN"), "saramapipe")
		assert.Regexp(t, `audit of the log +passed +passed`, user.run(command, "demo", "--rtt=2ms", "--warm-up=0s", "--duration=50ms"))
	})

	t.Run("from a checkout", func(t *testing.T) {
		user := newShell(t, "GOPROXY="+proxies)
		user.startModule()
		// A bare "go get" would ask the proxy for the latest version, which some proxies refuse.
		user.run("go", "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+checkout)
		user.run("go", "mod", "tidy")
		buildAndProduce(user)
	})
}

// snapshot commits the working tree to a new repository.
func snapshot(t *testing.T, checkout string) shell {
	t.Helper()
	repository := newShell(t, "GIT_CONFIG_GLOBAL="+os.DevNull)
	repository.run("git", "init", "-q")
	repository.run("git", "--work-tree="+checkout, "add", "-A")
	repository.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Snapshot")
	return repository
}

// newVersion returns a version that the module cache lacks, and removes it from there afterwards.
func newVersion(t *testing.T) string {
	t.Helper()
	version := fmt.Sprintf("v0.0.1-test%d", time.Now().UnixNano())
	cache := newShell(t).run("go", "env", "GOMODCACHE")
	t.Cleanup(func() {
		downloads, _ := filepath.Glob(filepath.Join(cache, "cache/download", module, "@v", version+".*"))
		for _, path := range append(downloads, filepath.Join(cache, module+"@"+version)) {
			assert.NoError(t, os.RemoveAll(path))
		}
	})
	return version
}

// publish returns a directory that serves the repository as a module proxy does.
func publish(repository shell, version string) string {
	t := repository.t
	proxy := t.TempDir()
	dir := filepath.Join(proxy, module, "@v")
	require.NoError(t, os.MkdirAll(dir, 0o755))
	archive := []string{"archive", "--prefix=" + module + "@" + version + "/", "-o", filepath.Join(dir, version+".zip"), "HEAD", "."}
	for nested := range strings.FieldsSeq(repository.run("git", "ls-files", "*/go.mod")) {
		archive = append(archive, ":!"+filepath.Dir(nested))
	}
	repository.run("git", archive...)
	for name, content := range map[string]string{
		"list":            version,
		version + ".info": fmt.Sprintf(`{"Version":%q}`, version),
		version + ".mod":  repository.run("git", "show", "HEAD:go.mod"),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content+"\n"), 0o644))
	}
	return proxy
}

func buildAndProduce(user shell) {
	t := user.t
	program := filepath.Join(user.dir, "program")
	user.run("go", "build", "-ldflags=-s -w", "-o", program)

	cluster, err := kafkatest.StartEmbedded(1)
	require.NoError(t, err)
	defer func() { assert.NoError(t, cluster.Close()) }()
	topic, err := cluster.CreateTopic(t.Context(), kafkatest.Topic{Partitions: 1})
	require.NoError(t, err)
	user.run(program, cluster.Addrs()[0], topic, "hello")
	var values []string
	for stored, err := range audit.Read(t.Context(), cluster.Addrs(), topic) {
		require.NoError(t, err)
		values = append(values, string(stored.Value))
	}
	assert.Equal(t, []string{"hello"}, values)

	ofSarama := strings.Fields(user.run("go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", "github.com/IBM/sarama"))
	info, err := buildinfo.ReadFile(program)
	require.NoError(t, err)
	var linked []string
	for _, dependency := range info.Deps {
		linked = append(linked, dependency.Path)
	}
	assert.Contains(t, linked, module)
	assert.Subset(t, append(ofSarama, module, "github.com/twmb/franz-go/pkg/kmsg"), linked)
}
