package kafkatest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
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

// cpuTime reads the clock that clock_getcpuclockid(3) names, since /proc counts
// only in steps of 10 ms.
func cpuTime(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &used)
	return time.Duration(used.Nano()), err
}

// threadTime is the processor time of the process's threads that have part in
// their names, of which Linux keeps 15 bytes.
func threadTime(pid int, part string) (time.Duration, error) {
	dir := fmt.Sprintf("/proc/%d/task", pid)
	threads, err := os.ReadDir(dir)
	var sum time.Duration
	for _, thread := range threads {
		// A thread that has ended meanwhile has no name.
		if name, _ := os.ReadFile(filepath.Join(dir, thread.Name(), "comm")); bytes.Contains(name, []byte(part)) {
			stat, _ := os.ReadFile(filepath.Join(dir, thread.Name(), "schedstat"))
			var used time.Duration
			_, _ = fmt.Sscan(string(stat), &used)
			sum += used
		}
	}
	return sum, err
}
