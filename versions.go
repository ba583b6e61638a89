package saramapipe

import (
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

	// These versions select KIP-890's second transaction protocol.
	firstImplicitProduce      = 12
	firstImplicitEndTxn       = 5
	firstImplicitOffsetCommit = 5
)

// apiVersions is what one connection's broker supports; nil if it was not asked.
type apiVersions map[int16]versionRange

type versionRange struct{ oldest, newest int16 }

func versionsIn(response *kmsg.ApiVersionsResponse) apiVersions {
	if response.ErrorCode != 0 {
		return nil
	}
	versions := make(apiVersions, len(response.ApiKeys))
	for _, api := range response.ApiKeys {
		versions[api.ApiKey] = versionRange{api.MinVersion, api.MaxVersion}
	}
	return versions
}

// fit lowers the request's version to the broker's newest.
func (v apiVersions) fit(request kmsg.Request) error {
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

// defaultVersion raises the ceiling of a request on which none was set.
func defaultVersion(request kmsg.Request) {
	switch {
	case request.GetVersion() != 0:
	case request.Key() == kmsg.Produce.Int16():
		request.SetVersion(lastNamedProduce)
	default:
		request.SetVersion(request.MaxVersion())
	}
}

// ceilings gives an API's newest version for each Kafka release, newest first.
// They are sarama's own as far as it goes, so that brokers and mocks see the
// versions that they saw before.
type ceilings []struct {
	release sarama.KafkaVersion
	version int16
}

var (
	produceCeilings = ceilings{
		{sarama.V4_1_0_0, 13}, {sarama.V4_0_0_0, 12}, {sarama.V3_8_0_0, 11}, {sarama.V3_7_0_0, 10},
		{sarama.V2_8_0_0, 9}, {sarama.V2_4_0_0, 8}, {sarama.V2_1_0_0, 7}, {sarama.V2_0_0_0, 6},
		{sarama.V1_0_0_0, 5}, {sarama.V0_11_0_0, 3},
	}
	initProducerIDCeilings = ceilings{
		{sarama.V3_8_0_0, 5}, {sarama.V2_7_0_0, 4}, {sarama.V2_5_0_0, 3}, {sarama.V2_4_0_0, 2}, {sarama.V2_0_0_0, 1},
	}
	findCoordinatorCeilings = ceilings{{sarama.V2_4_0_0, 3}, {sarama.V2_0_0_0, 2}, {sarama.V0_11_0_0, 1}}
	addPartitionsCeilings   = ceilings{{sarama.V2_8_0_0, 3}, {sarama.V2_7_0_0, 2}, {sarama.V2_0_0_0, 1}}
	addOffsetsCeilings      = ceilings{{sarama.V3_8_0_0, 4}, {sarama.V2_8_0_0, 3}, {sarama.V2_7_0_0, 2}, {sarama.V2_0_0_0, 1}}
	endTxnCeilings          = addOffsetsCeilings
	offsetCommitCeilings    = ceilings{{sarama.V3_8_0_0, 4}, {sarama.V2_5_0_0, 3}, {sarama.V2_1_0_0, 2}, {sarama.V2_0_0_0, 1}}
)

// produceCeiling goes beyond sarama's only where the broker is asked what it
// has: a Version that is too high for the broker may still work with sarama.
func produceCeiling(conf *sarama.Config) int16 {
	if conf.ApiVersionsRequest {
		return produceCeilings.at(conf.Version)
	}
	return min(produceCeilings.at(conf.Version), lastSaramaProduce)
}

func (c ceilings) at(release sarama.KafkaVersion) int16 {
	for _, ceiling := range c {
		if release.IsAtLeast(ceiling.release) {
			return ceiling.version
		}
	}
	return 0
}
