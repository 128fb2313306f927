"""The CPU rasteriser's compiled parts.

A picture is cut into tiles that share nothing, so any number of threads gives the same bits. A tile is drawn
near to far, one slab of depth at a time. For each slab, `culling` walks the `tree` for Gaussians that could
reach a pixel which is not yet opaque, `projection` flattens them, `sorting` orders them and `blending` paints
them. What is hidden is never read, and skipping it changes no pixel.

A splat is a few nanoseconds' work, so the inner loops avoid branches that the processor cannot predict.
"""
