package faultnet

import "time"

const ms = time.Millisecond

// Profile is a model of a kind of link or broker.
type Profile struct {
	Name string
	// Description says what comes on top of the round trip.
	Description string
	Conditions
}

// The profiles that the benchmark and the demo share.
var (
	Mobile = Profile{"mobile", "a delay that drifts around 12 ms each way", Conditions{
		RoundTrip: 30 * ms, Drift: Drift{200 * ms, LogNormal{12 * ms, 0.8}},
	}}
	WiFi = Profile{"wifi", "a delay of about 3 ms each way, with brief peaks", Conditions{
		RoundTrip: 15 * ms, Drift: Drift{30 * ms, LogNormal{3 * ms, 1.1}},
	}}
	// Stepping and Satellite change routes more often than a satellite's 15 s, so that a short run meets both changes.
	Stepping = Profile{"stepping", "a route 50 ms longer for 2 s of every 4", Conditions{
		RoundTrip: 30 * ms, Detour: Detour{2 * time.Second, 50 * ms},
	}}
	Satellite = Profile{"satellite", "a route 50 ms longer for 2 s of every 4, jitter, and stalls of 30 ms or more", Conditions{
		RoundTrip: 30 * ms, Detour: Stepping.Detour, Drift: Drift{20 * ms, LogNormal{3 * ms, 0.7}}, Stalls: Stalls{2 * time.Second, 30 * ms},
	}}
	ObjectStore = Profile{"object-store", "a flush every 250 ms and an upload of about 200 ms", Conditions{
		RoundTrip: 5 * ms, Flush: Flush{250 * ms, LogNormal{200 * ms, 0.3}, false},
	}}
	SerialObjectStore = Profile{"object-store-serial", ObjectStore.Description + ", for one request of a connection at a time", Conditions{
		RoundTrip: ObjectStore.RoundTrip, Flush: Flush{ObjectStore.Flush.Every, ObjectStore.Flush.Upload, true},
	}}
)

// Profiles returns them all.
func Profiles() []Profile {
	return []Profile{Mobile, WiFi, Stepping, Satellite, ObjectStore, SerialObjectStore}
}
