package sleep

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// preciseTimer waits on a timerfd through Go's poller, which holds no thread and no P.
type preciseTimer struct {
	fd          int
	file        *os.File
	expirations [8]byte
}

// sleep returns early if the system refuses the timer.
func (p *preciseTimer) sleep(wait time.Duration) {
	if wait <= 0 { // zero would disarm the timer, and the read would never end
		return
	}
	if p.file == nil {
		fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
		if err != nil {
			return
		}
		p.fd, p.file = fd, os.NewFile(uintptr(fd), "timerfd")
	}
	if unix.TimerfdSettime(p.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(wait))}, nil) == nil {
		_, _ = p.file.Read(p.expirations[:])
	}
}

func (p *preciseTimer) close() {
	if p.file != nil {
		_ = p.file.Close()
		p.file = nil
	}
}
