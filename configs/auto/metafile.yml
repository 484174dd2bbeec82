Collections:
  - Name: auto

Models:
  - Name: auto_arid_8shot
    In Collection: auto
    Config: configs/auto/arid_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: arid}
  - Name: auto_egtea_8shot
    In Collection: auto
    Config: configs/auto/egtea_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: egtea}
  - Name: auto_ek100_verb_8shot
    In Collection: auto
    Config: configs/auto/ek100_verb_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: ek100_verb}
  - Name: auto_folder_8shot
    In Collection: auto
    Config: configs/auto/folder_8shot.py
    Metadata: {Architecture: ViT-B-32, Training Data: folder}
  - Name: auto_folder_8shot_base
    In Collection: auto
    Config: configs/auto/folder_8shot_base.py
    Metadata: {Architecture: ViT-B-32, Training Data: folder}
  - Name: auto_hmdb51_8shot
    In Collection: auto
    Config: configs/auto/hmdb51_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: hmdb51}
  - Name: auto_ssv2_8shot
    In Collection: auto
    Config: configs/auto/ssv2_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: ssv2}
  - Name: auto_ucf101_8shot
    In Collection: auto
    Config: configs/auto/ucf101_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: ucf101}
  - Name: auto_zero_shot
    In Collection: auto
    Config: configs/auto/zero_shot.py
    Metadata: {Architecture: ViT-B-32}
