package clock

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Sleeper serves one goroutine. Its zero value is ready for use.
//
// It waits on a timerfd through Go's poller, which holds no thread and no P.
type Sleeper struct {
	fd          int
	timer       *os.File
	expirations [8]byte
}

func (s *Sleeper) sleep(wait time.Duration) bool {
	if s.timer == nil {
		fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
		if err != nil {
			return false
		}
		s.fd, s.timer = fd, os.NewFile(uintptr(fd), "timerfd")
	}
	if unix.TimerfdSettime(s.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(wait))}, nil) != nil {
		return false
	}
	_, err := s.timer.Read(s.expirations[:])
	return err == nil
}

// Close frees the timer.
func (s *Sleeper) Close() {
	if s.timer != nil {
		_ = s.timer.Close()
		s.timer = nil
	}
}
