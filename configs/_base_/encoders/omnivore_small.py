# The weights are licensed under CC BY-NC 4.0. `size` may also be 'tiny' or 'base'. `weights` is a
# local file path, or None to download the published checkpoint.
encoder = dict(type='OmnivoreEncoder', size='small', weights=None)
