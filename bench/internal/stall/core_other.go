//go:build !linux

package stall

import "time"

func cores() []int { return nil }

func sleepOn(_ int, d time.Duration) { time.Sleep(d) }
