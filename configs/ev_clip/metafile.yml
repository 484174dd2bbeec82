Collections:
  - Name: ev_clip
    Paper: "EV-CLIP: Efficient Visual Prompt Adaptation for CLIP in Few-shot Action Recognition under Visual Challenges"

Models:
  - Name: ev_clip_arid_8shot
    In Collection: ev_clip
    Config: configs/ev_clip/arid_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: arid}
  - Name: ev_clip_egtea_8shot
    In Collection: ev_clip
    Config: configs/ev_clip/egtea_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: egtea}
  - Name: ev_clip_ek100_verb_8shot
    In Collection: ev_clip
    Config: configs/ev_clip/ek100_verb_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: ek100_verb}
  - Name: ev_clip_folder_8shot
    In Collection: ev_clip
    Config: configs/ev_clip/folder_8shot.py
    Metadata: {Architecture: ViT-B-32, Training Data: folder}
  - Name: ev_clip_hmdb51_8shot
    In Collection: ev_clip
    Config: configs/ev_clip/hmdb51_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: hmdb51}
  - Name: ev_clip_ssv2_8shot
    In Collection: ev_clip
    Config: configs/ev_clip/ssv2_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: ssv2}
  - Name: ev_clip_ucf101_8shot
    In Collection: ev_clip
    Config: configs/ev_clip/ucf101_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: ucf101}
  - Name: ev_clip_ucf101_8shot_swin
    In Collection: ev_clip
    Config: configs/ev_clip/ucf101_8shot_swin.py
    Metadata: {Architecture: ViT-B-16, Training Data: ucf101}
