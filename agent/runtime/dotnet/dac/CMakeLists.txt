fs_library(dotnet_dac
	SOURCES client.c frames.c helper.c memory.c roots.c sandbox.c segments.c statics.c target_x86_64.c types.c
	USES fs_target PkgConfig::libseccomp)
