package saramapipe

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// This file is the text forms of the enums. All are written as names, and those in
// Config are read from a name or a number.

// enum is the names of a type's values, from 0.
type enum[T ~int] struct {
	what  string
	names []string
}

var (
	orderingNames   = enum[Ordering]{"Ordering", []string{"strict", "relaxed", "gapless"}}
	preferenceNames = enum[Preference]{"Prefer", []string{"balanced", "low-latency", "low-cost"}}
	limitNames      = enum[Limit]{"Limit", []string{"none", "window", "broker", "buffer", "throttle", "retry", "price"}}
	readBackNames   = enum[ReadBack]{"ReadBack", []string{"untried", "available", "unavailable"}}
	stateNames      = enum[ConnectionState]{"State", []string{"disconnected", "connecting", "handshaking", "ready"}}
)

func (e enum[T]) name(value T) string {
	if value < 0 || int(value) >= len(e.names) {
		return strconv.Itoa(int(value))
	}
	return e.names[value]
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// readText leaves it to [Config.Validate] to refuse a number that has no name.
func (e enum[T]) readText(value *T, text string) error {
	text = strings.TrimSpace(text)
	n, err := strconv.Atoi(text)
	if err != nil && text != "" {
		bare := separators.Replace(text)
		if n = slices.IndexFunc(e.names, func(name string) bool { return strings.EqualFold(separators.Replace(name), bare) }); n < 0 {
			return configError("%s must be one of %s, not %.40q", e.what, strings.Join(e.names, ", "), text)
		}
	}
	*value = T(n)
	return nil
}

// readJSON is needed because encoding/json gives a type with UnmarshalText no numbers.
func (e enum[T]) readJSON(value *T, data []byte) error {
	text := new(string)
	if json.Unmarshal(data, &text) != nil {
		return e.readText(value, string(data))
	}
	if text == nil {
		return nil
	}
	return e.readText(value, *text)
}

// String returns "strict", "relaxed" or "gapless".
func (o Ordering) String() string { return orderingNames.name(o) }

// MarshalText writes what String returns.
func (o Ordering) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads a name as String gives it, or a number. Case, hyphens and
// underscores do not count, and an empty text is the default.
func (o *Ordering) UnmarshalText(text []byte) error { return orderingNames.readText(o, string(text)) }

// UnmarshalJSON reads a number, or a string as UnmarshalText does.
func (o *Ordering) UnmarshalJSON(data []byte) error { return orderingNames.readJSON(o, data) }

// String returns "balanced", "low-latency" or "low-cost".
func (p Preference) String() string { return preferenceNames.name(p) }

// MarshalText writes what String returns.
func (p Preference) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a name or a number, in the same way as [Ordering.UnmarshalText].
func (p *Preference) UnmarshalText(text []byte) error {
	return preferenceNames.readText(p, string(text))
}

// UnmarshalJSON reads a number, or a string as UnmarshalText does.
func (p *Preference) UnmarshalJSON(data []byte) error { return preferenceNames.readJSON(p, data) }

// String returns "none", "window", "broker", "buffer", "throttle", "retry" or "price".
func (l Limit) String() string { return limitNames.name(l) }

// MarshalText writes what String returns.
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// String returns "disconnected", "connecting", "handshaking" or "ready".
func (s ConnectionState) String() string { return stateNames.name(s) }

// MarshalText writes what String returns.
func (s ConnectionState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// String returns "untried", "available" or "unavailable".
func (r ReadBack) String() string { return readBackNames.name(r) }

// MarshalText writes what String returns.
func (r ReadBack) MarshalText() ([]byte, error) { return []byte(r.String()), nil }
