// Package sweep tests flow control. It runs the real engine beside a model of
// sarama, in virtual time, over thousands of seeded mixes of load, link and
// broker, and holds it to "never worse than sarama" and to the cost of each
// preference. It has only tests.
package sweep
