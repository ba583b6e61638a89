// Package release checks that a program written against the last release still
// compiles. It compares each public package with the export data in testdata,
// which `make record-release` writes.
//
// It is a module of its own, so that users of the library download neither the
// data nor the tools. Run it with `make api`: the test cache does not see changes
// to another module.
package release
