#include "agent/runtime/dotnet/layout.h"

enum {
	CHUNK_SIZE = 24,
	TOKEN_BITS = 12,
	KIND_MASK = 7,
	KIND_DYNAMIC = 7,
	FLAG_LIGHTWEIGHT = 0x4000, /* a program's own DynamicMethod */
	CANONICAL_TAG = 2,
	HAS_MODULE_SLOT = 0x10,
	INLINE_SLOTS = 2,
	VIRTUALS_PER_CHUNK = 8,
	BUFFER_ADDRESS = 16,
	METADATA_MAGIC = 0x424a5342,
};

const struct fs_dotnet_layout fs_dotnet_layouts[] = {
	{ .version = 8,
	  .dynamic_flags = 20,
	  .dynamic_name = 24,
	  .module_name = 264,
	  .module_metadata = 1688,
	  .has_metadata_buffer = true,
	  .first_thread = 160,
	  .thread_id = 192,
	  .last_thrown = 232,
	  .type_row_shift = 16,
	  .collectible_flag = 0x10000000,
	  .has_module_slot = true },
	{ .version = 9,
	  .dynamic_flags = 28,
	  .dynamic_name = 32,
	  .module_name = 264,
	  .module_metadata = 1120,
	  .first_thread = 160,
	  .thread_id = 184,
	  .last_thrown = 224,
	  .type_row_shift = 8,
	  .collectible_flag = 0x00200000 },
	{ .version = 10,
	  .dynamic_flags = 28,
	  .dynamic_name = 32,
	  .module_name = 192,
	  .module_metadata = 840,
	  .first_thread = 88,
	  .thread_id = 184,
	  .last_thrown = 224,
	  .type_row_shift = 8,
	  .collectible_flag = 0x00200000 },
	{ 0 },
};

const struct fs_dotnet_layout *fs_dotnet_layout_of(unsigned version)
{
	for (const struct fs_dotnet_layout *layout = fs_dotnet_layouts; layout->version; layout++)
		if (layout->version == version)
			return layout;
	return NULL;
}

struct method_table {
	uint32_t flags, base_size, more_flags;
	uint16_t virtual_count, interface_count;
	uint64_t parent, module, auxiliary, canonical, slots[INLINE_SLOTS];
};

/* Optional fields take the two slots of the header first, and then follow the pointers to virtual methods. */
static uint64_t defining_module(const struct fs_memory *memory, uint64_t type, struct method_table table)
{
	if (table.canonical & CANONICAL_TAG) {
		type = table.canonical - CANONICAL_TAG;
		if (!fs_memory_read(memory, type, &table, sizeof table))
			return 0;
	}
	if (!(table.more_flags & HAS_MODULE_SLOT))
		return table.module;
	size_t slot = (size_t)__builtin_popcount(table.more_flags & (HAS_MODULE_SLOT - 1));
	if (slot >= INLINE_SLOTS)
		slot += (table.virtual_count + VIRTUALS_PER_CHUNK - 1) / VIRTUALS_PER_CHUNK;
	return fs_memory_word(memory, type + offsetof(struct method_table, slots) + slot * sizeof type,
			      sizeof type);
}

bool fs_type_record_read(const struct fs_memory *memory, const struct fs_dotnet_layout *layout, uint64_t type,
			 struct fs_type_record *ret)
{
	struct method_table table;
	if (type % sizeof type || !fs_memory_read(memory, type, &table, sizeof table))
		return false;
	uint32_t row = table.more_flags >> layout->type_row_shift;
	*ret = (struct fs_type_record){
		.module = layout->has_module_slot ? defining_module(memory, type, table) : table.module,
		.parent = table.parent,
		.row = row == UINT32_MAX >> layout->type_row_shift ? 0 : row,
		.base_size = table.base_size,
		.is_collectible = table.flags & layout->collectible_flag,
	};
	return fs_memory_read(memory, ret->module + layout->module_name, &ret->name_address,
			      sizeof ret->name_address);
}

/* Methods come in chunks, whose header has their type and the high part of their tokens. */
bool fs_method_record_read(const struct fs_memory *memory, const struct fs_dotnet_layout *layout,
			   uint64_t method, struct fs_method_record *ret)
{
	struct {
		uint16_t token;
		uint8_t place, more_flags;
		uint16_t slot, flags;
	} own;
	struct {
		uint64_t type, next;
		uint8_t size, count;
		uint16_t token;
	} chunk;
	const uint32_t mask = (1 << TOKEN_BITS) - 1;
	*ret = (struct fs_method_record){ 0 };
	if (!fs_memory_read(memory, method, &own, sizeof own) ||
	    !fs_memory_read(memory, method - CHUNK_SIZE - own.place * sizeof method, &chunk, sizeof chunk) ||
	    own.place > chunk.size || !fs_type_record_read(memory, layout, chunk.type, &ret->type))
		return false;
	ret->is_dynamic = (own.flags & KIND_MASK) == KIND_DYNAMIC;
	if (!ret->is_dynamic) {
		ret->row = (chunk.token & mask) << TOKEN_BITS | (own.token & mask);
		return true;
	}
	ret->is_stub = !(fs_memory_word(memory, method + layout->dynamic_flags, sizeof(uint32_t)) &
			 FLAG_LIGHTWEIGHT);
	ret->name_address = fs_memory_word(memory, method + layout->dynamic_name, sizeof method);
	return true;
}

bool fs_emitted_metadata_find(const struct fs_memory *memory, const struct fs_dotnet_layout *layout,
			      uint64_t module, uint64_t *ret_address, uint32_t *ret_size)
{
	uint64_t holder = fs_memory_word(memory, module + layout->module_metadata, sizeof holder);
	if (!holder || !fs_memory_read(memory, holder, ret_size, sizeof *ret_size))
		return false;
	*ret_address = layout->has_metadata_buffer
			       ? fs_memory_word(memory, holder + BUFFER_ADDRESS, sizeof holder)
			       : holder + sizeof *ret_size;
	return fs_memory_word(memory, *ret_address, sizeof(uint32_t)) == METADATA_MAGIC;
}
