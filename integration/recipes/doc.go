// Package recipes runs the recipes of docs/migrating.md, for libraries that build
// their own producer. It is a module of its own, which keeps those out of users' go.sum.
package recipes
