Import:
  - configs/wm_tm/metafile.yml
  - configs/ev_clip/metafile.yml
  - configs/auto/metafile.yml
  - configs/zero_shot/metafile.yml
