package install

import (
	"debug/buildinfo"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

const (
	module = "github.com/saramapipe/saramapipe"
	sarama = "github.com/IBM/sarama"
	kmsg   = "github.com/twmb/franz-go/pkg/kmsg"

	// The README promises these. They are not read from go.mod, so that raising it fails the test.
	oldestGo, oldestSarama = "1.25.0", "v1.50.3"
)

var (
	enabled         = flag.Bool("install", false, "run the installation test")
	oldestGoCommand = flag.String("oldest-go", "go", "the go `command` of the oldest supported release")
)

// shell runs commands in a directory, with additions to the environment.
type shell struct {
	t         *testing.T
	dir       string
	goCommand string
	env       []string
}

func newShell(t *testing.T, env ...string) shell {
	t.Helper()
	return shell{t, t.TempDir(), "go", append([]string{"GOWORK=off", "GOTOOLCHAIN=local", "GONOSUMDB=" + module, "GOFLAGS=-modcacherw -buildvcs=false"}, env...)}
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

// requirements returns the versions in go.mod by module, with those of Go and of the toolchain.
func (s shell) requirements() map[string]string {
	var file struct {
		Go, Toolchain string
		Require       []struct{ Path, Version string }
	}
	require.NoError(s.t, json.Unmarshal([]byte(s.run(s.goCommand, "mod", "edit", "-json")), &file))
	versions := map[string]string{"go": file.Go, "toolchain": file.Toolchain}
	for _, required := range file.Require {
		versions[required.Path] = required.Version
	}
	return versions
}

// adopt starts a program that uses sarama alone, and has install add the library to it.
func (s shell) adopt(goVersion, saramaVersion string, install func()) {
	goMod := fmt.Sprintf("module example.com/user\ngo %s\nrequire %s %s\n", goVersion, sarama, saramaVersion)
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, "go.mod"), []byte(goMod), 0o644))
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, "before.go"), []byte("package main\nimport _ "+strconv.Quote(sarama)), 0o644))
	s.run(s.goCommand, "mod", "tidy")
	before := s.requirements()
	require.Equal(s.t, []string{goVersion, saramaVersion}, []string{before["go"], before[sarama]})

	require.NoError(s.t, os.CopyFS(s.dir, os.DirFS("testdata")))
	install()
	after := s.requirements()
	for _, added := range []string{module, kmsg} {
		assert.Contains(s.t, after, added)
		delete(after, added)
	}
	assert.Equal(s.t, before, after, "adopting changed other lines of go.mod")
	buildAndProduce(s)
}

// installCommand runs "go install" on the command, and then its demo.
func (s shell) installCommand(path string) {
	bin := s.t.TempDir()
	s.env = append(slices.Clone(s.env), "GOBIN="+bin)
	s.run(s.goCommand, "install", "-ldflags=-s -w", path)
	assert.Regexp(s.t, `audit of the log +passed +passed`, s.run(filepath.Join(bin, "saramapipe"), "demo", "--rtt=2ms", "--warm-up=0s", "--duration=50ms"))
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

	t.Run("from git, on the oldest versions", func(t *testing.T) {
		repository.t = t
		revision := repository.run("git", "rev-parse", "HEAD")[:12]
		uncache(t, "v0.0.0-*-"+revision)
		user := newShell(t, "GOPROXY="+proxies, "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://"+repository.dir+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
		user.goCommand = *oldestGoCommand
		user.adopt(oldestGo, oldestSarama, func() { user.run(user.goCommand, "get", module+"@"+revision) })
		user.installCommand(module + "/cmd/saramapipe@" + revision)
	})

	t.Run("from a checkout, on the oldest versions", func(t *testing.T) {
		user := newShell(t, "GOPROXY="+proxies)
		user.goCommand = *oldestGoCommand
		user.adopt(oldestGo, oldestSarama, func() {
			// A bare "go get" would ask the proxy for the latest version, which some proxies refuse.
			user.run(user.goCommand, "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+checkout)
			user.run(user.goCommand, "mod", "tidy")
		})
		user.dir = checkout
		user.installCommand("./cmd/saramapipe")
	})

	t.Run("from a module zip, on the newest versions", func(t *testing.T) {
		repository.t = t
		version := fmt.Sprintf("v0.0.1-test%d", time.Now().UnixNano())
		uncache(t, version)
		integration := newShell(t)
		integration.dir = ".."
		newest := integration.requirements()
		user := newShell(t, "GOPROXY="+publish(repository, version)+","+proxies, "GOPRIVATE=", "GONOPROXY=")
		user.adopt(newest["go"], newest[sarama], func() { user.run(user.goCommand, "get", module+"@"+version) })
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

// uncache removes the versions that match a pattern from the module cache, once the test has ended.
func uncache(t *testing.T, version string) {
	t.Helper()
	cache := newShell(t).run("go", "env", "GOMODCACHE")
	t.Cleanup(func() {
		downloads, _ := filepath.Glob(filepath.Join(cache, "cache/download", module, "@v", version+".*"))
		sources, _ := filepath.Glob(filepath.Join(cache, module+"@"+version))
		for _, path := range append(downloads, sources...) {
			assert.NoError(t, os.RemoveAll(path))
		}
	})
}

// publish returns the URL of a directory that serves the repository as a module proxy does.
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
	// A comma, as from the test's name, would end the entry in GOPROXY.
	return "file://" + strings.ReplaceAll(proxy, ",", "%2C")
}

func buildAndProduce(user shell) {
	t := user.t
	program := filepath.Join(user.dir, "program")
	user.run(user.goCommand, "build", "-ldflags=-s -w", "-o", program)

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

	ofSarama := strings.Fields(user.run(user.goCommand, "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", sarama))
	info, err := buildinfo.ReadFile(program)
	require.NoError(t, err)
	var linked []string
	for _, dependency := range info.Deps {
		linked = append(linked, dependency.Path)
	}
	assert.Contains(t, linked, module)
	assert.Subset(t, append(ofSarama, module, kmsg), linked)
}
