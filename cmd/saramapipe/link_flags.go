package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

// links are those of the demo, with the default first.
var links = slices.Insert(faultnet.Profiles(), 0, faultnet.Profile{Name: "steady", Conditions: faultnet.Conditions{RoundTrip: 70 * time.Millisecond}})

// linkFlags choose the demo's link.
type linkFlags struct {
	name      string
	roundTrip *time.Duration // nil for the link's own
}

func newLinkFlags(flags *flag.FlagSet) *linkFlags {
	f, help := new(linkFlags), "the `model` of the link and the broker:\n"
	for _, link := range links {
		help += fmt.Sprintf("  %s: %s\n", link.Name, describeLink(link))
	}
	flags.StringVar(&f.name, "link", links[0].Name, help)
	flags.Func("rtt", "the least round trip, as a `duration` (default that of --link)", func(text string) error {
		roundTrip, err := time.ParseDuration(text)
		f.roundTrip = &roundTrip
		return err
	})
	return f
}

func (f *linkFlags) profile() (faultnet.Profile, error) {
	var names []string
	for _, link := range links {
		names = append(names, link.Name)
	}
	i := slices.Index(names, f.name)
	if i < 0 {
		return faultnet.Profile{}, errors.New("--link must be one of " + strings.Join(names, ", "))
	}
	link := links[i]
	if f.roundTrip != nil {
		link.RoundTrip = *f.roundTrip
	}
	if link.RoundTrip < time.Millisecond || link.RoundTrip > 2*time.Second {
		return faultnet.Profile{}, errors.New("--rtt must be from 1ms to 2s")
	}
	return link, nil
}

func describeLink(link faultnet.Profile) string {
	text := fmt.Sprintf("a %d ms round trip", link.RoundTrip.Milliseconds())
	if link.Varies() {
		text += ", plus " + link.Description
	}
	return text
}
