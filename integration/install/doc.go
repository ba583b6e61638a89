// Package install tests that a new module can get the library and produce with
// it. It runs the go command and git, so it needs a flag:
//
//	go -C integration test ./install -install
package install
