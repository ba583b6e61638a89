package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
)

// overtime is how much longer than its load a job may take.
const overtime = 90 * time.Second

// process is a running worker.
type process struct {
	cmd    *exec.Cmd
	input  io.Writer
	output *bufio.Scanner
}

func startProcess(program string, args ...string) (*process, error) {
	cmd := exec.Command(program, args...)
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the worker: %w", err)
	}
	return &process{cmd: cmd, input: input, output: bufio.NewScanner(output)}, nil
}

func (p *process) do(ctx context.Context, j job.Job, started func()) (job.Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, j.WarmUp+j.Measured()+j.DrainTimeout()+overtime)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = p.cmd.Process.Kill() })()
	if err := json.NewEncoder(p.input).Encode(j); err != nil {
		return job.Outcome{}, fmt.Errorf("give the worker its job: %w", err)
	}
	for p.output.Scan() {
		switch line := p.output.Text(); {
		case line == job.Started:
			started()
		case strings.HasPrefix(line, "{"):
			var outcome job.Outcome
			if err := json.Unmarshal([]byte(line), &outcome); err != nil || outcome.Error == "" {
				return outcome, err
			}
			return job.Outcome{}, errors.New(outcome.Error)
		default:
			fmt.Fprintln(os.Stderr, line)
		}
	}
	return job.Outcome{}, errors.Join(errors.New("the worker ended without a result"), ctx.Err(), p.output.Err())
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}
