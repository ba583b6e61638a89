package security

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/properties"
	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/textfile"
)

const (
	// tokenReuse is well within the life of a token, of which MSK's 15 minutes are short.
	tokenReuse     = time.Minute
	commandTimeout = 30 * time.Second
	maxTokenMiB    = 1
)

// tokenText is the b64token of RFC 6750.
var tokenText = regexp.MustCompile(`^[\w.~+/-]+=*$`)

// tokens fetches the token of OAUTHBEARER, and keeps it for a while.
type tokens struct {
	origin     string // a flag or key, since the command itself may hold a secret
	fetch      func(context.Context) ([]byte, error)
	extensions map[string]string

	mu      sync.Mutex // guards the fields below, and is held across fetch
	token   string
	fetched time.Time
}

// newTokens takes a command only from a flag: a file from a vendor must not run programs.
func newTokens(p properties.Properties, f Flags, options map[string]string, stderr io.Writer) (*tokens, error) {
	const endpointKey = "sasl.oauthbearer.token.endpoint.url"
	t := &tokens{extensions: takeExtensions(p, options)}
	endpoint, _ := url.Parse(p.Take(endpointKey))
	switch {
	case f.TokenCommand != "" && f.TokenFile != "":
		return nil, errors.New("--token-command excludes --token-file")
	case f.Username != "":
		return nil, errors.New("OAUTHBEARER takes no --sasl-username")
	case f.TokenCommand != "":
		t.origin, t.fetch = "--token-command", fromCommand(f.TokenCommand, stderr)
	case f.TokenFile != "":
		t.origin, t.fetch = "--token-file", fromFile(f.TokenFile)
	case endpoint != nil && endpoint.Scheme == "file":
		t.origin, t.fetch = endpointKey, fromFile(endpoint.Path+endpoint.Opaque)
		if strings.HasSuffix(p["sasl.login.callback.handler.class"], ".OAuthBearerLoginCallbackHandler") { // Kafka's, which reads that file
			p.Take("sasl.login.callback.handler.class")
		}
		return t, nil
	default:
		return nil, errors.New("OAUTHBEARER needs --token-command, --token-file, or a file: URL in " + endpointKey)
	}
	// The flag overrides the file's way to log in.
	p.Take(p.Keys("sasl.oauthbearer.", "sasl.login.", "sasl.client.callback.handler.class", "sasl.username", "sasl.password", "oauth.")...)
	clear(options)
	return t, nil
}

// takeExtensions returns what goes with the token, such as the ID of a hosted cluster.
func takeExtensions(p properties.Properties, options map[string]string) map[string]string {
	extensions := map[string]string{}
	for pair := range strings.SplitSeq(p.Take("sasl.oauthbearer.extensions"), ",") {
		if name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); name != "" {
			extensions[name] = value
		}
	}
	for option, value := range options {
		if name, found := strings.CutPrefix(option, "extension_"); found {
			extensions[name] = value
			delete(options, option)
		}
	}
	return extensions
}

// Token implements sarama.AccessTokenProvider.
func (t *tokens) Token() (*sarama.AccessToken, error) {
	token, err := t.noOlderThan(context.Background(), tokenReuse)
	if err != nil {
		return nil, err
	}
	return &sarama.AccessToken{Token: token, Extensions: t.extensions}, nil
}

func (t *tokens) noOlderThan(ctx context.Context, age time.Duration) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.token != "" && time.Since(t.fetched) < age {
		return t.token, nil
	}
	text, err := t.fetch(ctx)
	if err != nil {
		return "", fmt.Errorf("%s: %w", t.origin, err)
	}
	token := strings.TrimSpace(string(text))
	if !tokenText.MatchString(token) {
		return "", fmt.Errorf("%s must give the token alone: one word, without JSON, quotes or \"Bearer\"", t.origin)
	}
	t.token, t.fetched = token, time.Now()
	return token, nil
}

func fromFile(path string) func(context.Context) ([]byte, error) {
	return func(context.Context) ([]byte, error) { return textfile.Read(path, maxTokenMiB) }
}

func fromCommand(line string, stderr io.Writer) func(context.Context) ([]byte, error) {
	shell, option := "sh", "-c"
	if runtime.GOOS == "windows" {
		shell, option = "cmd", "/C"
	}
	return func(ctx context.Context) ([]byte, error) {
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		timer := time.AfterFunc(commandTimeout, func() { stop(fmt.Errorf("no token after %v", commandTimeout)) })
		defer timer.Stop()
		output := boundedOutput{overflow: stop}
		command := exec.CommandContext(ctx, shell, option, line)
		command.Stdout, command.Stderr = &output, stderr
		command.WaitDelay = time.Second // A child of the shell can keep the output open.
		err := command.Run()
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err != nil && !errors.Is(err, exec.ErrWaitDelay):
			return nil, err
		}
		return output.data, nil
	}
}

type boundedOutput struct {
	data     []byte
	overflow func(error)
}

func (b *boundedOutput) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > maxTokenMiB<<20 {
		err := fmt.Errorf("it printed more than %d MiB", maxTokenMiB)
		b.overflow(err)
		return 0, err
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
