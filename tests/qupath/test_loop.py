"""Prefill, correct, mark reviewed, train and annotate, with real QuPath classes as the user's QuPath."""

import json

import pytest
import shapely
from PIL import Image
from qupath.support import groovy, in_qupath, mihc, objects_in, ours
from slide_files import simulated

from mihc_cli.networks.model import load_model
from mihc_cli.objects.labels import Labels
from mihc_cli.qupath.project import open_project

SIDE, MPP = 480, 0.55
CREATE = """
import qupath.lib.images.servers.*
def project = qupath.lib.projects.Projects.createProject(new File(folder), java.awt.image.BufferedImage)
def server = ImageServers.buildServer(new File(folder, 'coupe n°1.png').toURI())
server.metadata = new ImageServerMetadata.Builder(server.metadata).pixelSizeMicrons(mpp, mpp).build()
project.addImage(server.builder).imageName = 'coupe n°1'
project.syncChanges()
"""
DRAW_REGIONS = "[20, 260].each { x -> annotate(ROIs.createRectangleROI(x, 20, 200, 200, plane), 'Region*') }"
CORRECT = """
draft = ofClass('Draft*').min { it.getROI().boundsX }
def dots = draft.childObjects.max { it.getROI().numPoints }
dots.setROI(ROIs.createPointsROI(dots.getROI().allPoints.drop(1), plane))
annotate(ROIs.createPointsROI([30, 90, 150] as double[], [30, 90, 150] as double[], plane), 'Cellule géante')
"""


@pytest.fixture
def project(qupath, tmp_path):
    folder = tmp_path / "étude du côlon"
    folder.mkdir()
    Image.fromarray(simulated(SIDE)).save(folder / "coupe n°1.png")
    groovy(CREATE, folder=str(folder), mpp=MPP)
    return open_project(folder)


def succeed(*arguments):
    result = mihc(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_the_loop_worked(project, training_output):
    objects = objects_in(project)
    labels = Labels.of(objects.values())
    assert len(labels.drafts) == 1
    assert len(labels.dots["Cellule géante"]) == 3
    assert (labels.all_dots()[:, 0] < 240).all()
    assert "draft" in training_output
    assert "Your corrections" in training_output
    assert "Cellule géante" in {each.name for each in load_model(project.mihc_folder / "model.safetensors").classes}

    cells = ours(objects).values()
    assert len(cells) > 100
    regions = shapely.union_all(
        [each.geometry for each in objects.values() if each.class_name in ("Draft*", "Region*")]
    )
    clear_cut = [cell for cell in cells if cell.geometry.centroid.distance(regions.boundary) > 0.1]
    assert all(bool(cell.parent_id) == regions.contains(cell.geometry.centroid) for cell in clear_cut)
    listed = json.loads((project.folder / "classifiers" / "classes.json").read_bytes())["pathClasses"]
    assert {"Draft*", "Region*", *(cell.class_name for cell in cells)} <= {each["name"] for each in listed}


def test_the_loop_through_the_command_line(project):
    in_qupath(project, DRAW_REGIONS)
    succeed("annotate", project.path, "--prefill", "--panel", "pdac7")
    in_qupath(project, CORRECT + "draft.setPathClass(PathClass.fromString('Region*'))")
    corrected = objects_in(project)

    training_output = succeed("train", project.path, "--steps", "20")
    assert "are in the project" in succeed("annotate", project.path)

    assert_the_loop_worked(project, training_output)
    assert {key: each for key, each in objects_in(project).items() if each.kind == "annotation"} == corrected


def test_the_loop_through_the_scripts_with_nothing_saved_until_the_end(project):
    succeed("install-scripts", project.folder / "scripts")
    outputs, ever_saved = in_qupath(
        project,
        f"""{DRAW_REGIONS}
        def outputs = [runScript('prefill', ['--panel', 'pdac7'])]
        {CORRECT}
        hierarchy.selectionModel.setSelectedObject(draft)
        outputs << runScript('mark_reviewed') << runScript('train', ['--steps', '20'])
        outputs << runScript('annotate_selection') << runScript('annotate_image') << runScript('annotate_project')
        [outputs, entry.hasImageData()]""",
    )

    assert not [output for output in outputs if "Thrown" in output]
    assert not ever_saved
    assert "earlier detections replaced" in outputs[4]
    assert_the_loop_worked(project, outputs[2])
