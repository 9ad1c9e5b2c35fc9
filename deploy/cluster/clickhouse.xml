<?xml version="1.0"?>
<!-- One server of the trial cluster, which fills in the words after a dollar sign. See docs/scaling.md. -->
<yandex>
	<path>$data/</path>
	<tmp_path>$data/tmp/</tmp_path>
	<users_config>users.xml</users_config>
	<logger>
		<level>warning</level>
		<console>1</console>
	</logger>
	<timezone>UTC</timezone>
	<mark_cache_size>5368709120</mark_cache_size>

	<listen_host>127.0.0.1</listen_host>
	<http_port>$http_port</http_port>
	<tcp_port>$tcp_port</tcp_port>
	<interserver_http_host>127.0.0.1</interserver_http_host>
	<interserver_http_port>$interserver_port</interserver_http_port>
	<keep_alive_timeout>3</keep_alive_timeout>
$tls
	<!-- The same on every server. The number and the order of the shards must never change. -->
	<remote_servers>
		<fleetstack>
$shards
		</fleetstack>
	</remote_servers>
$replication
	<merge_tree>
		<!-- Each block of batches is a part, and merged ones need not wait eight minutes to go. -->
		<old_parts_lifetime>30</old_parts_lifetime>
	</merge_tree>
	<!-- Retention drops partitions, of whatever size. -->
	<max_partition_size_to_drop>0</max_partition_size_to_drop>
	<compression>
		<case>
			<method>zstd</method>
		</case>
	</compression>
</yandex>
