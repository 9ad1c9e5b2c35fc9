fs_library(rpc
	SOURCES address.c authority.c client.c cost.c credentials.c dial.c dispatch.c failover.c gate.c idlers.c line.c
		listener.c nng_shims.c precedent.c queue.c records.c server.c servers.c tls_client.c tls_server.c wire.c
		x509.c
	USES fs_proto ${nng_LIBRARY} ${mbedtls_LIBRARY} ${mbedx509_LIBRARY} ${mbedcrypto_LIBRARY})

add_subdirectory(curve)
