Collections:
  - Name: zero_shot

Models:
  - Name: zero_shot_arid
    In Collection: zero_shot
    Config: configs/zero_shot/arid.py
    Metadata: {Architecture: ViT-B-16}
  - Name: zero_shot_egtea
    In Collection: zero_shot
    Config: configs/zero_shot/egtea.py
    Metadata: {Architecture: ViT-B-16}
  - Name: zero_shot_ek100_verb
    In Collection: zero_shot
    Config: configs/zero_shot/ek100_verb.py
    Metadata: {Architecture: ViT-B-16}
  - Name: zero_shot_folder
    In Collection: zero_shot
    Config: configs/zero_shot/folder.py
    Metadata: {Architecture: ViT-B-32}
  - Name: zero_shot_hmdb51
    In Collection: zero_shot
    Config: configs/zero_shot/hmdb51.py
    Metadata: {Architecture: ViT-B-16}
  - Name: zero_shot_ssv2
    In Collection: zero_shot
    Config: configs/zero_shot/ssv2.py
    Metadata: {Architecture: ViT-B-16}
  - Name: zero_shot_ucf101
    In Collection: zero_shot
    Config: configs/zero_shot/ucf101.py
    Metadata: {Architecture: ViT-B-16}
