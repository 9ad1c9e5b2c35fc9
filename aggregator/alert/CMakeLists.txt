fs_library(alert
	SOURCES alertmanager.c digest.c dispatcher.c http.c orphans.c pagerduty.c payload.c slack.c target.c text.c webhook.c
	USES fs_store PkgConfig::libcurl ${mbedcrypto_LIBRARY})
