fs_library(signature
	SOURCES assertion.c blame.c crash.c dotnet.c dotnet_rules.c draft.c fingerprint.c managed.c name.c
		optimised.c recursion.c rules.c wrapper.c
	USES fs_proto)
