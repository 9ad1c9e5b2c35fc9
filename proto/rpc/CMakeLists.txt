fs_library(rpc
	SOURCES address.c authority.c client.c credentials.c dial.c dispatch.c listener.c nng_shims.c server.c wire.c
	USES fs_proto ${nng_LIBRARY} ${mbedx509_LIBRARY} ${mbedcrypto_LIBRARY})
