package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
)

// table is a directory of rows. With a database, its methods are a SELECT and a DELETE.
type table string

type row struct {
	id         string
	key, value []byte
}

const suffix = ".row"

// oldest returns up to limit rows, in order.
func (t table) oldest(limit int) (rows []row, err error) {
	files, err := os.ReadDir(string(t))
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if id, isRow := strings.CutSuffix(file.Name(), suffix); isRow && len(rows) < limit {
			text, err := os.ReadFile(t.path(id))
			if err != nil {
				return nil, err
			}
			key, value, _ := bytes.Cut(text, []byte("\n"))
			rows = append(rows, row{id, key, value})
		}
	}
	return rows, nil
}

func (t table) remove(r row) error { return os.Remove(t.path(r.id)) }

func (t table) path(id string) string { return filepath.Join(string(t), id+suffix) }
