package kafkatest

import (
	"os"
	"os/exec"
	"syscall"
)

// dieWithParent also gives the child a process group of its own, so that Ctrl-C
// reaches only this program, which then cleans up in order.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

// dataRoot prefers memory, which keeps disk stalls out of measurements. A
// container's /dev/shm is often too small.
func dataRoot() string {
	const shm, leastFree = "/dev/shm", 4 << 30
	var fs syscall.Statfs_t
	if syscall.Statfs(shm, &fs) == nil && fs.Bavail*uint64(fs.Bsize) >= leastFree {
		return shm
	}
	return os.TempDir()
}
