#include "util/file_systems.h"

#include <sys/stat.h>
#include <sys/statfs.h>

#include "util/path.h"

static const char *network_name(uint32_t type) {
    static const struct {
        uint32_t type;
        const char *name;
    } kinds[] = {{FS_NFS, "NFS"},       {FS_CIFS, "CIFS"}, {FS_SMB2, "SMB"},   {FS_FUSE, "FUSE"},
                 {FS_LUSTRE, "Lustre"}, {FS_GPFS, "GPFS"}, {FS_CEPH, "Ceph"},  {FS_PLAN9, "9P"},
                 {FS_BEEGFS, "BeeGFS"}, {FS_AFS, "AFS"},   {FS_KAFS, "AFS"},   {FS_PANFS, "PanFS"},
                 {FS_WEKA, "WekaFS"},   {FS_GFS2, "GFS2"}, {FS_OCFS2, "OCFS2"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (type == kinds[i].type)
            return kinds[i].name;
    }
    return NULL;
}

uint32_t file_system_type(const char *path) {
    struct statfs system;
    return statfs(path, &system) == 0 ? (uint32_t)system.f_type : 0;
}

const char *network_file_system_of(const char *path) {
    return network_name(file_system_type(path));
}

const char *shared_file_system_of(const char *path) {
    SCOPED_BUFFER(existing);
    struct stat status = {0}, root;
    buffer_append_text(&existing, path);
    while (stat(buffer_text(&existing), &status) < 0 && existing.size > 1)
        existing.size = path_directory(buffer_span(&existing)).size;
    uint32_t type = file_system_type(buffer_text(&existing));
    /* Rootless containers and gVisor serve a container's own root in these ways. */
    if ((type == FS_FUSE || type == FS_PLAN9) && stat("/", &root) == 0 &&
        root.st_dev == status.st_dev)
        return NULL;
    return network_name(type);
}
