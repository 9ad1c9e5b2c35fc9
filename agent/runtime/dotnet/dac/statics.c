/*
 * Static fields as roots, which gives them names. Finding the fields takes long, so that is done while the
 * process runs. Instances of generic types are in no module's list, and their fields are not found.
 */
#include "agent/runtime/dotnet/dac/inside.h"

/* Its structs lie in the assembly's file, and their offsets count from there. */
#define COMPILER_TYPE u"<PrivateImplementationDetails>"

enum {
	GET_DOMAINS = 5,
	GET_ASSEMBLIES = 9,
	GET_MODULE = 13,
	TRAVERSE_MODULE_MAP = 14,
	GET_MODULES = 15,
	GET_MODULE_STATICS = 57,
	GET_MODULE_THREAD_STATICS = 58,
	GET_STATIC_BASE = 3,
	GET_THREAD_STATIC_BASE = 4,
};

enum {
	ELEMENT_STRUCT = 0x11, /* the slot points to a box */
	ELEMENT_CLASS = 0x12,
	ASSEMBLIES_MAX = 1 << 14,
	MAP_OF_DEFINITIONS = 0,
};

struct static_field {
	uint64_t type, module, offset;
	uint32_t module_index, token;
};

typedef FS_ARRAY(struct static_field) static_fields;

static static_fields of_types, of_threads;
static bool are_found;

static void note_type(uint32_t row FS_UNUSED, uint64_t type, void *types)
{
	are_found &= !type || fs_array_push((fs_dac_addresses *)types, type);
}

static void find_in_type(uint64_t address, uint32_t module_index)
{
	struct fs_dac_type type;
	struct fs_dac_field field;
	enum fs_dac_storage storage;
	/* .NET 8 keeps the dynamic ones elsewhere. Those of a type that can be unloaded are no roots. */
	if (!fs_dac_read_type(address, &type) || !type.fields.has_statics ||
	    (type.is_dynamic && !fs_dac_interfaces.statics) || fs_dac_loader_handle(address))
		return;
	while (fs_dac_next_field(&type.fields, &field, &storage)) {
		if (storage == FS_DAC_IN_INSTANCE ||
		    (field.element != ELEMENT_CLASS && field.element != ELEMENT_STRUCT))
			continue;
		if (field.element == ELEMENT_STRUCT &&
		    fs_dac_type_name_starts(address, COMPILER_TYPE, sizeof COMPILER_TYPE - sizeof(uint16_t)))
			return;
		static_fields *list = storage == FS_DAC_IN_THREAD ? &of_threads : &of_types;
		are_found &= fs_array_push(list, (struct static_field){ address, type.module, field.offset,
									module_index, field.token });
	}
}

static void find_in_assembly(uint64_t assembly)
{
	FS_AUTO(array) fs_dac_addresses types = { 0 };
	struct {
		uint64_t rest[19], index;
	} data;
	uint64_t module = 0;
	uint32_t count = 0;
	/* One that is still being loaded has no statics yet. */
	if (!SOS_CALL(GET_MODULES, assembly, 1, &module, &count) || !module ||
	    !SOS_CALL(GET_MODULE, module, &data))
		return;
	are_found &= SOS_CALL(TRAVERSE_MODULE_MAP, MAP_OF_DEFINITIONS, module, note_type, &types);
	FS_ARRAY_EACH(type, &types)
		find_in_type(*type, (uint32_t)data.index);
}

bool fs_dac_find_statics(const struct fs_dac_request *request FS_UNUSED)
{
	static uint64_t assemblies[ASSEMBLIES_MAX];
	uint64_t domain = 0;
	uint32_t count = 0;
	of_types.count = of_threads.count = 0;
	are_found = SOS_CALL(GET_DOMAINS, 1, &domain, &count) && domain &&
		    SOS_CALL(GET_ASSEMBLIES, domain, ASSEMBLIES_MAX, assemblies, &count);
	for (size_t i = 0, end = are_found ? FS_MIN(count, ASSEMBLIES_MAX) : 0; i < end; i++)
		find_in_assembly(assemblies[i]);
	return are_found;
}

/* Where the fields with references begin; 0 if they have not been made yet. */
static uint64_t find_base(const struct static_field *field, uint64_t thread)
{
	struct {
		uint64_t rest[4], references, others;
	} bases = { 0 };
	bool is_found;
	if (fs_dac_interfaces.statics)
		is_found = thread ? LATER_CALL(statics, GET_THREAD_STATIC_BASE, field->type, thread,
					       &bases.others, &bases.references)
				  : LATER_CALL(statics, GET_STATIC_BASE, field->type, &bases.others,
					       &bases.references);
	else
		is_found = thread ? SOS_CALL(GET_MODULE_THREAD_STATICS, thread, field->module_index, &bases)
				  : SOS_CALL(GET_MODULE_STATICS, field->module, &bases);
	return is_found ? bases.references : 0;
}

static void put_fields(const static_fields *fields, const struct fs_dac_thread *thread)
{
	uint64_t base = 0, owner = 0;
	FS_ARRAY_EACH(field, fields) {
		uint64_t next_owner = fs_dac_interfaces.statics ? field->type : field->module;
		base = next_owner == owner ? base : find_base(field, thread->address);
		owner = next_owner;
		uint64_t object = base ? fs_dac_word(base + field->offset) : 0;
		if (object)
			FS_DAC_PUT(struct fs_dac_root, object, base + field->offset, field->type,
				   .kind = thread->address ? FS_DAC_THREAD_STATIC : FS_DAC_STATIC,
				   .detail = field->token, .tid = thread->tid);
	}
}

bool fs_dac_put_statics(void)
{
	FS_AUTO(array) fs_dac_thread_list threads = { 0 };
	bool is_whole = are_found || fs_dac_find_statics(NULL);
	is_whole &= fs_dac_list_threads(&threads);
	put_fields(&of_types, &(struct fs_dac_thread){ 0 });
	FS_ARRAY_EACH(thread, &threads)
		put_fields(&of_threads, thread);
	return is_whole;
}
