package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const tailLines = 30

// Node is the process of one real broker. It keeps its address and data through
// restarts. Of three nodes, only one may be down at a time.
type Node struct {
	Broker
	jvm       jvm
	dir       string
	listeners map[string]string // addresses by name
	// haunts is how long ZooKeeper keeps a killed broker's ID taken.
	haunts time.Duration

	mu       sync.Mutex
	process  *process // the latest, which may have exited
	killedAt time.Time
}

// ListenerAddr returns the address of one of [RealOptions.Listeners].
func (n *Node) ListenerAddr(name string) string { return n.listeners[name] }

// Start starts a stopped node and waits until it serves. Its replicas may still
// be catching up; see [Cluster.WaitInSync].
func (n *Node) Start(ctx context.Context) error {
	n.mu.Lock()
	idFreeAt := n.killedAt.Add(n.haunts)
	n.mu.Unlock()
	select {
	case <-time.After(time.Until(idFreeAt)):
	case <-ctx.Done():
		return ctx.Err()
	}

	broker, err := n.launch(n.jvm, "kafka.Kafka", n.propertiesFile())
	if err != nil {
		return err
	}
	err = poll(ctx, func(ctx context.Context) error {
		if broker.hasExited() {
			return finalError{errors.Join(errors.New("the broker exited"), broker.exitErr)}
		}
		return n.checkServing(ctx)
	})
	return n.explain("start", err)
}

// Stop shuts the node down cleanly, with SIGTERM, and waits for it to exit.
func (n *Node) Stop(ctx context.Context) error {
	broker := n.current()
	if err := broker.signal(syscall.SIGTERM); err != nil {
		return n.explain("stop", err)
	}
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	return n.explain("stop", broker.wait(ctx))
}

// Kill ends the node with SIGKILL, if it runs, and waits for it to exit.
func (n *Node) Kill() error {
	broker := n.current()
	if broker == nil || broker.hasExited() {
		return nil
	}
	n.mu.Lock()
	n.killedAt = time.Now()
	n.mu.Unlock()
	return n.explain("kill", broker.kill())
}

// Pause freezes the node with SIGSTOP. Its sockets stay open.
func (n *Node) Pause() error { return n.explain("pause", n.current().signal(pauseSignal)) }

// Resume thaws a paused node with SIGCONT.
func (n *Node) Resume() error { return n.explain("resume", n.current().signal(resumeSignal)) }

// LogTail returns the last lines that the node has logged.
func (n *Node) LogTail() string { return fileTail(n.logFile()) }

func (n *Node) propertiesFile() string { return filepath.Join(n.dir, "server.properties") }
func (n *Node) logFile() string        { return filepath.Join(n.dir, "server.log") }
func (n *Node) dataDir() string        { return filepath.Join(n.dir, "data") }

func (n *Node) configure(properties string) error {
	if err := os.Mkdir(n.dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(n.propertiesFile(), []byte(properties), 0o644)
}

func (n *Node) format(ctx context.Context, clusterID string) error {
	tool, err := n.launch(n.jvm.quick(), "kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", n.propertiesFile())
	if err != nil {
		return err
	}
	if err = tool.wait(ctx); err == nil {
		err = tool.exitErr
	}
	return n.explain("format", err)
}

func (n *Node) launch(runtime jvm, mainClass string, args ...string) (*process, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil && !n.process.hasExited() {
		return nil, fmt.Errorf("node %d is already running", n.ID)
	}
	log, err := os.OpenFile(n.logFile(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()

	cmd := runtime.command(mainClass, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.dir, log, log
	started, err := startProcess(cmd)
	if err != nil {
		return nil, fmt.Errorf("launch node %d: %w", n.ID, err)
	}
	n.process = started
	return started, nil
}

func (n *Node) current() *process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process
}

// checkServing succeeds once the node lists itself as a live broker.
func (n *Node) checkServing(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(n.Addr), kgo.RequestRetries(0)) // Its first request goes to the seed.
	if err != nil {
		return finalError{err}
	}
	defer client.Close()
	metadata, err := fetchMetadata(ctx, client)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(metadata.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == n.ID }) {
		return errors.New("the broker has not joined the cluster")
	}
	return nil
}

func (n *Node) explain(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s node %d: %w; its log ends:\n%s", action, n.ID, err, n.LogTail())
}

func fileTail(path string) string {
	log, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return tail(string(log))
}

// tail returns the end of a Java program's output, without the stack frames
// that would push the messages out.
func tail(output string) string {
	lines := slices.DeleteFunc(strings.Split(strings.TrimSpace(output), "\n"),
		func(line string) bool { return strings.HasPrefix(line, "\tat ") })
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}
