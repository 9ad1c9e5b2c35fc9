fs_library(alert
	SOURCES dispatcher.c http.c webhook.c
	USES fs_store PkgConfig::libcurl ${mbedcrypto_LIBRARY})
