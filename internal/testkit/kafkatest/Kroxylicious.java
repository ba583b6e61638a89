import io.kroxylicious.proxy.KafkaProxy;
import io.kroxylicious.proxy.config.ConfigParser;
import io.kroxylicious.proxy.config.PluginFactory;
import io.kroxylicious.proxy.internal.config.Features;
import io.kroxylicious.proxy.service.ClusterNetworkAddressConfigProvider;
import io.kroxylicious.proxy.service.ClusterNetworkAddressConfigProviderService;
import io.kroxylicious.proxy.service.HostPort;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * Runs the proxy. The arguments are Kafka's bootstrap servers, the proxy's own
 * bootstrap address, and its addresses for nodes 1, 2 and so on.
 */
public class Kroxylicious {
    private static final String CONFIG = """
        virtualClusters:
          - name: test
            targetCluster: {bootstrapServers: "%s"}
            # Unlike `gateways`, this looks its type up among the plugins, where main replaces it.
            clusterNetworkAddressConfigProvider:
              type: PortPerBrokerClusterNetworkAddressConfigProvider
              config: {bootstrapAddress: "%s"}
        """;

    public static void main(String[] args) throws Exception {
        var addresses = new Addresses(Arrays.stream(args).skip(1).map(HostPort::parse).toList());
        var plugins = new ConfigParser() {
            @Override
            public <P> PluginFactory<P> pluginFactory(Class<P> kind) {
                PluginFactory<P> stock = super.pluginFactory(kind);
                if (kind != ClusterNetworkAddressConfigProviderService.class) {
                    return stock;
                }
                ClusterNetworkAddressConfigProviderService<Object> service = config -> addresses;
                return new PluginFactory<P>() {
                    public P pluginInstance(String name) { return kind.cast(service); }
                    public Class<?> configType(String name) { return stock.configType(name); }
                };
            }
        };
        var config = plugins.parseConfiguration(CONFIG.formatted(args[0], args[1]));
        new KafkaProxy(plugins, config, Features.defaultFeatures()).startup().block();
    }

    /** Replaces the stock scheme, which listens on every interface and needs adjacent ports. */
    record Addresses(List<HostPort> all) implements ClusterNetworkAddressConfigProvider {
        public HostPort getClusterBootstrapAddress() { return all.get(0); }
        public HostPort getBrokerAddress(int node) { return all.get(node); }
        public Optional<String> getBindAddress() { return Optional.of(all.get(0).host()); }

        public Map<Integer, HostPort> discoveryAddressMap() {
            return IntStream.range(1, all.size()).boxed().collect(Collectors.toMap(node -> node, all::get));
        }
    }
}
