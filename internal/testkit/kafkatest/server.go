package kafkatest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// serveThrough starts a server that is not Apache Kafka, and makes its addresses,
// one for each broker, those of the cluster.
func (c *Cluster) serveThrough(ctx context.Context, name string, cmd *exec.Cmd, addrs ...string) error {
	log, err := os.Create(filepath.Join(c.dir, name+".log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, log, log
	server, err := startProcess(cmd)
	if err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	c.server = server

	admin, err := newWireAdmin(addrs, len(addrs))
	if err != nil {
		return err
	}
	if c.admin != nil {
		c.admin.close()
	}
	c.admin, c.addrs = admin, addrs
	if err = server.awaitListening(ctx, addrs[0]); err == nil {
		err = c.WaitInSync(ctx)
	}
	if err != nil {
		return fmt.Errorf("start %s: %w; its log ends:\n%s", name, err, fileTail(log.Name()))
	}
	return nil
}
