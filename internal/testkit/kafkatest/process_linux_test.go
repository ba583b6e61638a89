package kafkatest

import (
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestCPUTimeIsThatOfTheWholeProcess(t *testing.T) {
	rusage := func() time.Duration {
		var self syscall.Rusage
		require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &self))
		return time.Duration(self.Utime.Nano() + self.Stime.Nano())
	}
	before := rusage()
	used, err := cpuTime(os.Getpid())
	require.NoError(t, err)
	assert.GreaterOrEqual(t, used, before)
	assert.LessOrEqual(t, used, rusage()+2*time.Microsecond, "each of its two parts is rounded down")
}

func TestChildDiesWithItsParent(t *testing.T) {
	const roleVariable = "KAFKATEST_ABANDON_CHILD"
	if os.Getenv(roleVariable) != "" {
		child := exec.Command("sleep", "60")
		child.Stdout = os.Stdout
		_, err := startProcess(child)
		require.NoError(t, err)
		os.Exit(3)
	}

	// The pipe ends only when both the parent and its child are gone.
	output, input, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = output.Close() }()
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env, parent.Stdout = append(os.Environ(), roleVariable+"=1"), input
	require.EqualError(t, parent.Run(), "exit status 3")
	require.NoError(t, input.Close())

	require.NoError(t, output.SetReadDeadline(time.Now().Add(20*time.Second)))
	_, err = io.ReadAll(output)
	assert.NoError(t, err)
}

func TestThreadTimeIsThatOfTheNamedThreads(t *testing.T) {
	used := make(chan time.Duration)
	go func() {
		runtime.LockOSThread() // It ends with the goroutine, and its name with it.
		assert.NoError(t, os.WriteFile("/proc/thread-self/comm", []byte("C2 CompilerThread0"), 0))
		// Reading its own clock brings the thread's account up to date.
		assert.NoError(t, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, new(unix.Timespec)))
		named, err := threadTime(os.Getpid(), "CompilerThre")
		assert.NoError(t, err)
		used <- named
	}()
	assert.Positive(t, <-used)
	none, err := threadTime(os.Getpid(), "no such thread")
	require.NoError(t, err)
	assert.Zero(t, none)
}
