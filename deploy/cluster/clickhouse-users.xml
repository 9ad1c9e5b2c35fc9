<?xml version="1.0"?>
<yandex>
	<profiles>
		<default>
			<max_memory_usage>4000000000</max_memory_usage>
			<!-- For a trial, whose servers share one machine. Leave it out elsewhere. -->
			<background_pool_size>4</background_pool_size>
			<background_schedule_pool_size>4</background_schedule_pool_size>
		</default>
	</profiles>
	<users>
		<fleetstack>
			<password_sha256_hex>$password_sha256</password_sha256_hex>
			<networks>
				<ip>127.0.0.1</ip>
			</networks>
			<profile>default</profile>
			<quota>default</quota>
		</fleetstack>
	</users>
	<quotas>
		<default/>
	</quotas>
</yandex>
