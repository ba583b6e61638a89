// Package recipes runs saramapipe with other libraries: the recipes of docs/recipes.md, for
// those that build their own producer, and the otelsarama wrappers.
package recipes
