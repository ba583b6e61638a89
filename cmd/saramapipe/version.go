package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/report"
)

// versions returns what the go command has recorded in this program.
func versions() report.Versions {
	v := report.Versions{Saramapipe: "(devel)", Sarama: "(unknown)", Go: runtime.Version()}
	if info, ok := debug.ReadBuildInfo(); ok {
		v.Saramapipe = cmp.Or(info.Main.Version, v.Saramapipe)
		for _, dependency := range info.Deps {
			if dependency.Path == "github.com/IBM/sarama" {
				v.Sarama = dependency.Version
			}
		}
	}
	return v
}
