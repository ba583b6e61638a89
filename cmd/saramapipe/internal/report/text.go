package report

import (
	"fmt"
	"io"
	"strings"
)

func (r Report) setting() []string {
	s := r.Settings
	producer := fmt.Sprintf("acks=%s, compression.type=%s, linger.ms=%g, enable.idempotence=%t, %s", s.Acks, s.Compression, s.LingerMS, s.Idempotent, s.Security)
	lines := []string{
		fmt.Sprintf("Topic %s, %d records/s of %d bytes: %s.", r.Topic, r.Rate, r.Size, s.Records),
		strings.Join(append([]string{producer}, s.goFields()...), ", ") + ".",
		fmt.Sprintf("sarama %s, with Version %s.", r.Versions.Sarama, s.KafkaVersion),
		s.describe(),
		r.ReadAccess.describe(),
	}
	for _, l := range r.Leaders {
		lines = append(lines, fmt.Sprintf("Broker %d: round trip %.1f ms, partitions led: %d.", l.ID, l.RoundTripMS, l.Partitions))
	}
	return append(lines, s.UnusedLines()...)
}

// UnusedLines names the settings that had no effect, if there are any.
func (s Settings) UnusedLines() []string {
	if len(s.Unused) == 0 {
		return nil
	}
	return []string{"Not used from --config: " + strings.Join(s.Unused, ", ") + "."}
}

// WriteText writes the report for a terminal. It ends with the recommendation.
func (r Report) WriteText(out io.Writer) error {
	_, _ = fmt.Fprintf(out, "\n%s\n", strings.Join(r.setting(), "\n"))
	if len(r.Producers) > 0 {
		_, _ = fmt.Fprintln(out)
		if err := r.table().Write(out); err != nil {
			return err
		}
	}
	paragraphs := []string{strings.Join(append([]string{r.Explanation}, r.Limits...), "\n")}
	if r.Recommendation.Explanation != "" {
		paragraphs = append(paragraphs, "Recommendation: "+r.Recommendation.Explanation)
	}
	if code := r.Recommendation.Go; code != "" {
		paragraphs = append(paragraphs, "\t"+strings.ReplaceAll(code, "\n", "\n\t"))
	}
	_, err := fmt.Fprintf(out, "\n%s\n", strings.Join(paragraphs, "\n\n"))
	return err
}
