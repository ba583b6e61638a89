// Package install tests that a program on sarama can get the library, with no other
// version raised, and produce with it, and that the command installs. It runs the
// go command and git, so it needs a flag:
//
//	go -C integration test ./install -install
package install
