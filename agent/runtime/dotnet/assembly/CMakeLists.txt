fs_library(dotnet_assembly
	SOURCES assembly.c cursor.c image.c metadata.c names.c spelling.c
	USES fs_base PkgConfig::libdeflate)
