"""Trees in, margins out. This package knows arrays, and nothing of files, SQL or settings.

A planner turns the model into tables, once, with NumPy. A kernel is machine code that follows
those tables, and is the same for every model. Read the modules in this order:

    forest             the model
    margins            a worked example, then how rows find their leaves
    mask_plan, masks   the step before: feature values to bit masks
    leaves             the step after: bit masks to leaf numbers, and their values' sums
    crowns             large trees: which splits are left to the masks, and when that pays
    walk_plan, walk    the kernel that walks the rest
    shap_plan, shap    SHAP values, from the same masks
    runner             `Engine`, which plans, checks the columns and calls the kernels
    symbolic, values   the language of the kernels
    jit                their arguments and compilation
"""
