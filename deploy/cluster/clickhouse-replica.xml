	<!-- With both macros, fleetstack creates replicated tables on this server. -->
	<macros>
		<shard>$shard</shard>
		<replica>$replica</replica>
	</macros>
	<zookeeper>
		<node>
			<host>127.0.0.1</host>
			<port>$port</port>
		</node>
		<!-- For this long, a replica that has died still counts towards a quorum that cannot be had. -->
		<session_timeout_ms>10000</session_timeout_ms>
	</zookeeper>
