package protocol

import (
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// firstBatchProduce is the first Produce version that carries record batches.
	firstBatchProduce = 3
	// lastSaramaProduce is the newest that sarama sends.
	lastSaramaProduce = 11
	// lastNamedProduce is the last one that names topics; later ones use their IDs.
	lastNamedProduce = 12

	// These versions select transaction.version 2 (KIP-890).
	firstImplicitProduce = 12
	// FirstImplicitEndTxn also returns the next transaction's epoch.
	FirstImplicitEndTxn = 5
	// FirstImplicitTxnOffsetCommit needs no AddOffsetsToTxn before it.
	FirstImplicitTxnOffsetCommit = 5
)

// Versions is what one connection's broker supports, by API key. It is nil if
// the broker was not asked.
type Versions map[int16]versionRange

type versionRange struct{ oldest, newest int16 }

// VersionsIn reads an ApiVersions response.
func VersionsIn(response *kmsg.ApiVersionsResponse) Versions {
	if response.ErrorCode != 0 {
		return nil
	}
	versions := make(Versions, len(response.ApiKeys))
	for _, api := range response.ApiKeys {
		versions[api.ApiKey] = versionRange{api.MinVersion, api.MaxVersion}
	}
	return versions
}

// Lists reports whether the broker was asked, and listed an API.
func (v Versions) Lists(key kmsg.Key) bool {
	_, listed := v[key.Int16()]
	return listed
}

// Fit lowers the request's version to the broker's newest.
func (v Versions) Fit(request kmsg.Request) error {
	if v == nil {
		return nil
	}
	supported, ok := v[request.Key()]
	version := min(request.GetVersion(), request.MaxVersion(), supported.newest)
	losesFormat := request.Key() == kmsg.Produce.Int16() &&
		request.GetVersion() >= firstBatchProduce && version < firstBatchProduce
	if !ok || version < max(supported.oldest, 0) || losesFormat {
		return sarama.ErrUnsupportedVersion
	}
	request.SetVersion(version)
	return nil
}

// OffersImplicitTxn reports whether the cluster has transaction.version 2, and every request
// of that can be sent. A proxy may pass the feature on, and still cap one of them.
func OffersImplicitTxn(response *kmsg.ApiVersionsResponse) bool {
	v := VersionsIn(response)
	return v[kmsg.Produce.Int16()].newest >= firstImplicitProduce &&
		v[kmsg.EndTxn.Int16()].newest >= FirstImplicitEndTxn &&
		v[kmsg.TxnOffsetCommit.Int16()].newest >= FirstImplicitTxnOffsetCommit &&
		v.Lists(kmsg.DescribeTransactions) &&
		slices.ContainsFunc(response.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
			return f.Name == "transaction.version" && f.MaxVersionLevel >= 2
		})
}

// SetDefaultVersion raises the ceiling of a request on which none was set.
func SetDefaultVersion(request kmsg.Request) {
	switch {
	case request.GetVersion() != 0:
	case request.Key() == kmsg.Produce.Int16():
		request.SetVersion(lastNamedProduce)
	default:
		request.SetVersion(request.MaxVersion())
	}
}

// Ceilings gives an API's newest version for each Kafka release, newest first.
// They are sarama's own as far as it goes, so that brokers and mocks see the
// versions that they saw before.
type Ceilings []struct {
	release sarama.KafkaVersion
	version int16
}

// The ceilings of the requests that a producer sends.
var (
	produceCeilings = Ceilings{
		{sarama.V4_1_0_0, 13}, {sarama.V4_0_0_0, 12}, {sarama.V3_8_0_0, 11}, {sarama.V3_7_0_0, 10},
		{sarama.V2_8_0_0, 9}, {sarama.V2_4_0_0, 8}, {sarama.V2_1_0_0, 7}, {sarama.V2_0_0_0, 6},
		{sarama.V1_0_0_0, 5}, {sarama.V0_11_0_0, 3},
	}
	InitProducerIDCeilings = Ceilings{
		{sarama.V3_8_0_0, 5}, {sarama.V2_7_0_0, 4}, {sarama.V2_5_0_0, 3}, {sarama.V2_4_0_0, 2}, {sarama.V2_0_0_0, 1},
	}
	FindCoordinatorCeilings    = Ceilings{{sarama.V2_4_0_0, 3}, {sarama.V2_0_0_0, 2}, {sarama.V0_11_0_0, 1}}
	AddPartitionsToTxnCeilings = Ceilings{{sarama.V2_8_0_0, 3}, {sarama.V2_7_0_0, 2}, {sarama.V2_0_0_0, 1}}
	AddOffsetsToTxnCeilings    = Ceilings{{sarama.V3_8_0_0, 4}, {sarama.V2_8_0_0, 3}, {sarama.V2_7_0_0, 2}, {sarama.V2_0_0_0, 1}}
	EndTxnCeilings             = AddOffsetsToTxnCeilings
	TxnOffsetCommitCeilings    = Ceilings{{sarama.V3_8_0_0, 4}, {sarama.V2_5_0_0, 3}, {sarama.V2_1_0_0, 2}, {sarama.V2_0_0_0, 1}}
)

// produceCeiling goes beyond sarama's only where the broker is asked what it
// has: a Version that is too high for the broker may still work with sarama.
func produceCeiling(conf *sarama.Config) int16 {
	if conf.ApiVersionsRequest {
		return produceCeilings.At(conf.Version)
	}
	return min(produceCeilings.At(conf.Version), lastSaramaProduce)
}

// At returns the newest version to send under a sarama.Config.Version.
func (c Ceilings) At(release sarama.KafkaVersion) int16 {
	for _, ceiling := range c {
		if release.IsAtLeast(ceiling.release) {
			return ceiling.version
		}
	}
	return 0
}
