package main

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

const baselineWorker = "baseline"

// buildBaseline builds the Go worker of another version, which is a checkout or
// a git revision. It is that version's own worker, since today's may use an API
// that the version lacks.
func buildBaseline(ctx context.Context, version string, rows []plan.Row) error {
	root := version
	if info, err := os.Stat(version); err != nil || !info.IsDir() {
		root = binary(baselineWorker + "-source") // always the same, since Go's cache goes by the path
		if err := os.RemoveAll(root); err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(root) }()
		if err := export(ctx, version, root); err != nil {
			return err
		}
	}
	known, err := fieldNames(filepath.Join(root, "bench", "internal", "job"))
	if err != nil {
		return err
	}
	for _, row := range rows {
		for _, client := range row.Clients {
			if unknown := unknownFields(client.Settings, row.LoadFor(client), known); client.Baseline && len(unknown) > 0 {
				return fmt.Errorf("its worker would ignore %s, which %s needs in row %s", strings.Join(unknown, ", "), client.Name, row.Name)
			}
		}
	}
	return build(ctx, filepath.Join(root, "bench", "workers", "golang"), baselineWorker, "-mod=readonly")
}

// export writes the files of a git revision into dir.
func export(ctx context.Context, revision, dir string) error {
	var complaint strings.Builder
	git := exec.CommandContext(ctx, "git", "-C", "..", "archive", "--format=zip", "--end-of-options", revision)
	git.Stderr = &complaint
	archive, err := git.Output()
	if err != nil {
		return fmt.Errorf("it is no directory, and git archive failed: %w: %s", err, strings.TrimSpace(complaint.String()))
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, files)
}

// fieldNames returns the names of the struct fields in a package's source.
func fieldNames(dir string) (map[string]bool, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("it has no benchmark: %w", err)
	}
	names := map[string]bool{}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".go" {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, entry.Name()), nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		for node := range ast.Preorder(file) {
			if declared, ok := node.(*ast.StructType); ok {
				for _, field := range declared.Fields.List {
					for _, name := range field.Names {
						names[name.Name] = true
					}
				}
			}
		}
	}
	return names, nil
}

// unknownFields returns what a job sets beyond the known fields. JSON would drop
// those silently, and the worker would then measure another load.
func unknownFields(settings job.Settings, load job.Load, known map[string]bool) (unknown []string) {
	for _, part := range []reflect.Value{reflect.ValueOf(settings), reflect.ValueOf(load)} {
		for field, value := range part.Fields() {
			if !known[field.Name] && !value.IsZero() && field.Tag.Get("json") != "-" {
				unknown = append(unknown, field.Name)
			}
		}
	}
	return unknown
}
