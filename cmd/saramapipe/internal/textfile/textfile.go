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

// Read returns a file, unless it is larger than the limit. A byte-order mark is obeyed
// and dropped, and a file without one is returned as it is. Errors leave out the path,
// which a stray backslash in a properties file can join to the password on the next line.
func Read(path string, limitMiB int) ([]byte, error) {
	data, err := readUpTo(path, int64(limitMiB)<<20+1)
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		return nil, pathErr.Err
	}
	if err != nil {
		return nil, err
	}
	if len(data) > limitMiB<<20 {
		return nil, fmt.Errorf("the file is larger than %d MiB", limitMiB)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

func readUpTo(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, limit))
}
