package sample

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/textfile"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

// The limits of a file.
const (
	MaxFileMiB = 64
	MaxRecords = 1_000_000
)

// Read returns a file's lines as values, less the blank ones. Unless keyField is
// empty, the lines are JSON objects, and that field of each is its key. Errors name
// a line, and never quote it.
func Read(path, keyField string) (Sample, error) {
	text, err := textfile.Read(path, MaxFileMiB)
	if err != nil {
		return Sample{}, err
	}
	records, err := parse(text, keyField)
	if err != nil {
		return Sample{}, err
	}
	description := fmt.Sprintf("the %d records of %s", len(records), filepath.Base(path))
	if keyField != "" {
		description += ", keyed by " + keyField
	}
	return of(description, records), nil
}

func parse(text []byte, keyField string) (records []load.Record, err error) {
	if err := checkLayout(text); err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.SplitSeq(text, []byte("\n")) {
		number++
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if len(records) == MaxRecords {
			return nil, fmt.Errorf("the file has more than %d records", MaxRecords)
		}
		record, err := parseLine(bytes.TrimSuffix(line, []byte("\r")), keyField)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		records = append(records, record)
	}
	if len(records) == 0 {
		return nil, errors.New("the file has no records")
	}
	return records, nil
}

// checkLayout refuses JSON whose lines are not its records: an array of them would pass
// for one large record, and indented JSON for many tiny ones.
func checkLayout(text []byte) error {
	var first json.RawMessage
	switch isJSON := json.NewDecoder(bytes.NewReader(text)).Decode(&first) == nil; {
	case isJSON && first[0] == '[' && len(first) == len(bytes.TrimSpace(text)):
		return errors.New("the file is one JSON array; put each record on a line of its own, as `jq -c '.[]'` does")
	case isJSON && bytes.Contains(first, []byte("\n")):
		return errors.New("a JSON value spans several lines; put one on each line, as `jq -c` does")
	}
	return nil
}

func parseLine(line []byte, keyField string) (record load.Record, err error) {
	record.Value = line
	if bytes.IndexByte(line, 0) >= 0 {
		return record, errors.New("a NUL byte; the sample must be text, with one value on each line")
	}
	if bytes.IndexByte(line, '\r') >= 0 {
		return record, errors.New("a carriage return within the line; end each line with LF or CRLF")
	}
	if keyField != "" {
		if record.Key, err = keyIn(line, keyField); err != nil {
			return record, fmt.Errorf("--key-field %s: %w", keyField, err)
		}
	}
	if size := len(record.Key) + len(record.Value); size > MaxRecordSize {
		return record, fmt.Errorf("a record of %d bytes, where the limit is %d", size, MaxRecordSize)
	}
	return record, nil
}

// keyIn returns a string's text, nil for null anywhere on the path, and any other value
// as it is written. Dots in the path lead into objects, unless a field has them in its name.
func keyIn(object []byte, path string) ([]byte, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil {
		return nil, errors.New("not a JSON object")
	}
	if fields == nil { // such as a tombstone, as consumers print it
		return nil, nil
	}
	value, found := fields[path]
	if !found {
		if outer, inner, nested := strings.Cut(path, "."); nested && fields[outer] != nil {
			return keyIn(fields[outer], inner)
		}
		return nil, errors.New("no such field")
	}
	var text *string
	switch isText := json.Unmarshal(value, &text) == nil; {
	case !isText:
		return value, nil
	case text == nil:
		return nil, nil
	}
	return []byte(*text), nil
}
