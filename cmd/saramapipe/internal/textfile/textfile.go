// Package textfile reads the files that a user gives the command, up to a limit.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadBytes returns a file as it is, unless it is larger than the limit. Its errors
// leave out the path, which a stray backslash in a properties file can join to the
// password on the next line.
func ReadBytes(path string, limitMiB int) ([]byte, error) {
	data, err := readUpTo(path, int64(limitMiB)<<20+1)
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		return nil, pathErr.Err
	}
	if len(data) > limitMiB<<20 {
		return nil, fmt.Errorf("the file is larger than %d MiB", limitMiB)
	}
	return data, err
}

func readUpTo(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, limit))
}

// Read is [ReadBytes] for text. A byte-order mark is obeyed and dropped.
func Read(path string, limitMiB int) ([]byte, error) {
	data, err := ReadBytes(path, limitMiB)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}
