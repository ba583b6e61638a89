package sample_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/sample"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

func read(t *testing.T, text, keyField string) (sample.Sample, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "events.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return sample.Read(path, keyField)
}

func take(s sample.Sample, count int) (records []load.Record) {
	for next := s.Source(); len(records) < count; {
		records = append(records, next())
	}
	return records
}

func TestHowAFileWasSavedChangesNothing(t *testing.T) {
	const first, second = `{"id":"é","n":1}`, `{"id":"b", "n":22}`
	const text = first + "\n" + second + "\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for name, form := range map[string]string{
		"plain":        text,
		"no last end":  strings.TrimSpace(text),
		"blank lines":  "\n" + strings.ReplaceAll(text, "\n", "\n \t\n\n"),
		"CRLF and BOM": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":       wide,
	} {
		s, err := read(t, form, "id")
		require.NoError(t, err, name)
		a, b := load.Record{Key: []byte("é"), Value: []byte(first)}, load.Record{Key: []byte("b"), Value: []byte(second)}
		assert.Equal(t, []load.Record{a, b, a}, take(s, 3), name)
		assert.Equal(t, "the 2 records of events.jsonl, keyed by id", s.Description, name)
		assert.Equal(t, 18, s.Size, name)
		assert.True(t, s.Keyed(), name)
	}
}

func TestKeysFromAField(t *testing.T) {
	s, err := read(t, `{"user":{"id":"a\u0062"}}
{"user":{"id":12345678901234567890}}
{"user.id":"flat"}
{"user":{"id":""}}
{"user":{"id":null}}
{"user":null}
null`, "user.id")
	require.NoError(t, err)
	var keys [][]byte
	for _, record := range take(s, 7) {
		keys = append(keys, record.Key)
	}
	assert.Equal(t, [][]byte{[]byte("ab"), []byte("12345678901234567890"), []byte("flat"), {}, nil, nil, nil}, keys)
	assert.False(t, s.Keyed())
}

func TestLinesMayBeArrays(t *testing.T) {
	s, err := read(t, "[1,2]\n[3,4]\n", "")
	require.NoError(t, err)
	assert.Equal(t, 2, s.Len())
}

func TestKeysByCount(t *testing.T) {
	s := sample.Noise(10)
	assert.False(t, s.Keyed())
	s = s.WithKeys(7)
	assert.True(t, s.Keyed())
	keys := map[string]bool{}
	first := take(s, 200)
	for _, record := range first {
		keys[string(record.Key)] = true
	}
	assert.Len(t, keys, 7)
	assert.Equal(t, first, take(s, 200), "every producer gets the same records")
}

func TestBadFilesAreRefusedWithoutAQuote(t *testing.T) {
	for _, c := range []struct{ text, keyField, want string }{
		{" \r\n\n", "", "no records"},
		{"{\n  \"id\": \"private\"\n}\n", "", "spans several lines"},
		{"[\n{\"id\":1},\n{\"id\":2}\n]\n", "", "one JSON array"},
		{`[{"id":"private"},{"id":2}]` + "\n", "", "one JSON array"},
		{"text\rprivate\r", "", "line 1: a carriage return"},
		{"text\nprivate\x00", "", "line 2: a NUL byte"},
		{"{\"id\":1}\r\n\r\nprivate", "id", "line 3: --key-field id: not a JSON object"},
		{`{"private":1}`, "id", "line 1: --key-field id: no such field"},
		{strings.Repeat("x", sample.MaxRecordSize+1), "", "line 1: a record of 900001 bytes"},
		{strings.Repeat("x\n", sample.MaxRecords+1), "", "more than 1000000 records"},
	} {
		if _, err := read(t, c.text, c.keyField); assert.ErrorContains(t, err, c.want) {
			assert.NotContains(t, err.Error(), "private")
		}
	}
}

func TestAHugeFileIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "huge")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, 1<<40)) // sparse, and more than any memory
	_, err := sample.Read(path, "")
	assert.ErrorContains(t, err, "larger than 64 MiB")
}

func TestGeneratedRecords(t *testing.T) {
	s := sample.Events(100)
	assert.InDelta(t, load.EventSize, s.Size, 20)
	for _, record := range take(s, 100) {
		assert.True(t, json.Valid(record.Value))
		assert.Nil(t, record.Key)
	}
	for _, size := range []int{0, 50, 5000} {
		assert.Len(t, take(sample.EventsOfSize(3, size), 3)[2].Value, size)
	}
}
