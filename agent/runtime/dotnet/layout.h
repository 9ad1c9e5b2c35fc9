/* The runtime's own records of methods and types, which lie differently in each major version. */
#pragma once

#include "agent/target/memory.h"

struct fs_dotnet_layout {
	unsigned version;
	/* Offsets into a MethodDesc of a dynamic method, a Module and the ThreadStore. */
	uint16_t dynamic_flags, dynamic_name, module_name, module_metadata, first_thread;
	bool has_metadata_buffer; /* an emitted module points to its size and address; else to its size and
				     bytes */
	/* From a Thread's link to the next. */
	uint16_t thread_id, last_thrown;
	/* Of a MethodTable. */
	uint8_t type_row_shift;
	uint32_t collectible_flag;
	bool has_module_slot; /* an instance of a generic type may be loaded by another module than its own */
};

/* Ended by version 0. */
extern const struct fs_dotnet_layout fs_dotnet_layouts[];
/* NULL if the version is unknown. */
const struct fs_dotnet_layout *fs_dotnet_layout_of(unsigned version);

struct fs_type_record {
	uint64_t module, parent;
	uint64_t name_address; /* of the module's name, which lies in the metadata of its assembly */
	uint32_t row;	       /* 0 if it does not fit the record */
	uint32_t base_size;
	bool is_collectible;
};

struct fs_method_record {
	struct fs_type_record type;
	uint32_t row; /* 0 if it has no metadata */
	bool is_dynamic;
	bool is_stub;	       /* dynamic, and made by the runtime itself */
	uint64_t name_address; /* of a dynamic method's C string */
};

bool fs_type_record_read(const struct fs_memory *memory, const struct fs_dotnet_layout *layout, uint64_t type,
			 struct fs_type_record *ret);
bool fs_method_record_read(const struct fs_memory *memory, const struct fs_dotnet_layout *layout,
			   uint64_t method, struct fs_method_record *ret);
/* Where the runtime keeps, for debuggers, the metadata of a module that was emitted. False for any other. */
bool fs_emitted_metadata_find(const struct fs_memory *memory, const struct fs_dotnet_layout *layout,
			      uint64_t module, uint64_t *ret_address, uint32_t *ret_size);
