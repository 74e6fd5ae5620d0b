/* The tree of VMAs, and the totals and references that follow from it. */
#include "base/alloc.h"
#include "sentry/mm/internal.h"

static struct vma *vma_of(const struct tree_node *node)
{
    return node ? container_of(node, struct vma, node) : NULL;
}

static void summarize(struct tree_node *node)
{
    struct vma *vma = container_of(node, struct vma, node);
    const struct vma *left = vma_of(node->left), *right = vma_of(node->right);
    uint64_t below = left ? MAX(left->widest_gap, vma->start - left->highest) : 0;
    uint64_t above = right ? MAX(right->widest_gap, right->lowest - vma->end) : 0;
    vma->lowest = left ? left->lowest : vma->start;
    vma->highest = right ? right->highest : vma->end;
    vma->widest_gap = MAX(below, above);
}

static bool starts_lower(const struct tree_node *a, const struct tree_node *b)
{
    return vma_of(a)->start < vma_of(b)->start;
}

void vmas_init(struct mm *mm)
{
    mm->vmas.summarize = summarize;
}

struct vma *vma_from(struct mm *mm, uint64_t addr)
{
    struct vma *found = mm->last_found;
    if (found && found->start <= addr && addr < found->end)
        return found;
    found = NULL;
    for (struct vma *vma = vma_of(mm->vmas.root); vma;) {
        if (vma->end > addr) {
            found = vma;
            if (vma->start <= addr)
                return mm->last_found = vma;
        }
        vma = vma_of(vma->end > addr ? vma->node.left : vma->node.right);
    }
    return found;
}

struct vma *vma_at(struct mm *mm, uint64_t addr)
{
    struct vma *vma = vma_from(mm, addr);
    return vma && vma->start <= addr ? vma : NULL;
}

struct vma *vma_next(const struct vma *vma)
{
    return vma_of(tree_next(&vma->node));
}

struct vma *vma_prev(const struct vma *vma)
{
    return vma_of(tree_prev(&vma->node));
}

bool vmas_overlap(struct mm *mm, uint64_t start, uint64_t end)
{
    const struct vma *vma = vma_from(mm, start);
    return vma && vma->start < end;
}

bool vmas_have_flag(struct mm *mm, uint64_t start, uint64_t end, uint32_t flag)
{
    vma_for_each (vma, mm, start, end) {
        if (vma->flags & flag)
            return true;
    }
    return false;
}

uint64_t vmas_mapped_until(struct mm *mm, uint64_t start, uint64_t end)
{
    uint64_t reached = start;
    vma_for_each (vma, mm, start, end) {
        if (vma->start > reached || (vma->flags & VMA_RESERVED && !vma->name))
            break;
        reached = vma->end;
    }
    return MIN(reached, end);
}

/* No VMA outside this subtree lies in [low, high). Recurses as deep as the tree is high. */
static uint64_t find_gap(const struct vma *vma, uint64_t low, uint64_t high, uint64_t length)
{
    if (high < low + length)
        return 0;
    if (!vma || vma->highest + length <= high || vma->lowest >= high)
        return high - length;
    if (vma->widest_gap < length)
        return vma->lowest >= low + length ? vma->lowest - length : 0;
    uint64_t found = find_gap(vma_of(vma->node.right), MAX(low, vma->end), high, length);
    return found ? found : find_gap(vma_of(vma->node.left), low, MIN(high, vma->start), length);
}

uint64_t vmas_find_gap(struct mm *mm, uint64_t low, uint64_t high, uint64_t length)
{
    return find_gap(vma_of(mm->vmas.root), low, high, length);
}

bool vma_is_data(uint32_t prot, uint32_t flags)
{
    return prot & LINUX_PROT_WRITE && !(flags & (VMA_SHARED | VMA_GROWS_DOWN));
}

/* The main stack is mapped far ahead of its use, so it is left out of the size. */
static void account(const struct vma *vma, int sign)
{
    struct mm_totals *totals = &vma->mm->totals;
    uint64_t bytes = vma_length(vma) * (uint64_t)sign;
    if (vma->flags & VMA_RESERVED)
        return;
    if (vma->flags & VMA_GROWS_DOWN)
        totals->stack += bytes;
    else if (vma_is_data(vma->prot, vma->flags))
        totals->data += bytes;
    else if (vma->prot & LINUX_PROT_EXEC)
        totals->code += bytes;
    if (vma->flags & VMA_STACK)
        return;
    if (vma->flags & VMA_LOCKED)
        totals->locked += bytes;
    totals->size += bytes;
    totals->peak_size = MAX(totals->peak_size, totals->size);
}

static void count_sharing(struct vma *vma, int change)
{
    if (!(vma->flags & VMA_SHARED))
        return;
    if (change > 0)
        list_append(&vma->file->inode->shared_maps, &vma->shared_link);
    else
        list_remove(&vma->shared_link);
    if (vma->file->ops->mapped)
        vma->file->ops->mapped(vma->file, change, !(vma->flags & VMA_READ_ONLY));
}

struct vma *vma_copy(const struct mm *mm, const struct vma *model)
{
    struct vma *vma = mm->vma_count < MM_MAPPINGS_MAX ? mem_alloc(sizeof(*vma)) : NULL;
    if (vma)
        *vma = *model;
    return vma;
}

void vma_insert(struct mm *mm, struct vma *vma)
{
    vma->mm = mm;
    if (vma->file)
        file_get(vma->file);
    count_sharing(vma, 1);
    account(vma, 1);
    tree_insert(&mm->vmas, &vma->node, starts_lower);
    mm->vma_count++;
}

static void vma_remove(struct vma *vma)
{
    struct mm *mm = vma->mm;
    struct file *file = vma->file;
    tree_remove(&mm->vmas, &vma->node);
    mm->vma_count--;
    mm->last_found = NULL;
    account(vma, -1);
    count_sharing(vma, -1);
    mem_free(vma);
    if (file)
        file_put(file);
}

static void vma_resize(struct vma *vma, uint64_t start, uint64_t end)
{
    account(vma, -1);
    if (vma->file)
        vma->offset += start - vma->start;
    vma->start = start;
    vma->end = end;
    account(vma, 1);
    tree_update(&vma->mm->vmas, &vma->node);
}

void vma_change(struct vma *vma, uint32_t prot, uint32_t flags)
{
    account(vma, -1);
    vma->prot = prot;
    vma->flags = flags;
    account(vma, 1);
}

static int split_at(struct mm *mm, uint64_t addr)
{
    struct vma *upper = vma_at(mm, addr);
    if (!upper || upper->start == addr)
        return 0;
    struct vma *lower = vma_copy(mm, upper);
    if (!lower)
        return -ENOMEM;
    lower->end = addr;
    vma_resize(upper, addr, upper->end);
    vma_insert(mm, lower);
    return 0;
}

int vmas_split(struct mm *mm, uint64_t start, uint64_t end)
{
    int err = split_at(mm, start);
    return err < 0 ? err : split_at(mm, end);
}

void vmas_remove(struct mm *mm, uint64_t start, uint64_t end)
{
    for (struct vma *vma; (vma = vma_from(mm, start)) && vma->start < end;)
        vma_remove(vma);
}

static bool can_merge(const struct vma *lower, const struct vma *upper)
{
    return lower->end == upper->start && lower->prot == upper->prot &&
           lower->flags == upper->flags && lower->file == upper->file &&
           lower->name == upper->name && !(lower->flags & VMA_RESERVED) &&
           (!lower->file || lower->offset + vma_length(lower) == upper->offset);
}

void vmas_merge(struct mm *mm, uint64_t start, uint64_t end)
{
    struct vma *vma = vma_from(mm, start ? start - 1 : 0), *next;
    while (vma && vma->end <= end && (next = vma_next(vma))) {
        if (can_merge(vma, next)) {
            uint64_t new_end = next->end;
            vma_remove(next); /* Does not block: `vma` holds the file too. */
            vma_resize(vma, vma->start, new_end);
        } else {
            vma = next;
        }
    }
}
